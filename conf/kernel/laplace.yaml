# exp(-r/bandwidth)
_target_: spikecli.kernels.Laplace
bandwidth: ${spikecli.default_bandwidth:} # median for classes and images, adaptive for files, else 1.0
scales: null # auto, or a list: each column is divided by its own
