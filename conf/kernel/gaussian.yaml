# exp(-r^2/bandwidth)
_target_: spikecli.kernels.Gaussian
bandwidth: ${spikecli.default_bandwidth:} # median for classes and images, and otherwise 1.0
