_target_: spikecli.kernels.Matern
bandwidth: 1.0
nu: 1.5
