# exp(-r/bandwidth)
_target_: spikecli.kernels.Laplace
bandwidth: ${spikecli.default_bandwidth:} # median for classes and images, and otherwise 1.0
