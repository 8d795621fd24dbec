# Regression with the kernel of the infinitely wide two-layer network with `activation`.
_target_: spikecli.methods.NetworkLimit
train: all  # all gives the NTK; last gives the last layer's (NNGP) kernel
ridge: 0.0  # added to the diagonal
