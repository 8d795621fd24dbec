_target_: spikecli.kernels.ReluNNGP
depth: 3
scales: null # auto, or a list: each column is divided by its own
