_target_: spikecli.kernels.ReluNNGP
depth: 3
