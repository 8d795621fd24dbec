# depth=2 is one hidden layer.
_target_: spikecli.kernels.ReluNTK
depth: 2
bias: 1.0
scales: null # auto, or a list: each column is divided by its own
