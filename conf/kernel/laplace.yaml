# exp(-r/bandwidth)
_target_: spikecli.kernels.Laplace
bandwidth: 1.0
