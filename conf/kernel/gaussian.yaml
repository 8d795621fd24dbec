# exp(-r^2/bandwidth)
_target_: spikecli.kernels.Gaussian
bandwidth: ${spikecli.default_bandwidth:} # median for classes and images, adaptive for files, else 1.0
scales: null # auto, or a list: each column is divided by its own
