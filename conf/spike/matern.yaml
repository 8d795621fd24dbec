_target_: spikecli.kernels.Matern
nu: 1.5
