# 1 - 1/(1 + log(1 + bandwidth/r)): spikes at all scales, and nothing that depends on n.
_target_: spikecli.kernels.Multiscale
bandwidth: ${spikecli.default_bandwidth:} # median for classes and images, adaptive for files, else 1.0
scales: null # auto, or a list: each column is divided by its own
