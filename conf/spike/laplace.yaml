_target_: spikecli.kernels.Laplace
