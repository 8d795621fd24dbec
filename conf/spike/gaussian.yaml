_target_: spikecli.kernels.Gaussian
