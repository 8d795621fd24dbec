# exp(-r^2/bandwidth)
_target_: spikecli.kernels.Gaussian
bandwidth: 1.0
