# Regression with the kernel of the infinitely wide network with `activation`.
_target_: spikecli.methods.NetworkLimit
train: all  # all gives the NTK; last gives the last layer's (NNGP) kernel
ridge: 0.0  # added to the diagonal
depth: 2  # layers; 2 is one hidden layer
spike_layers: all  # the hidden layers that keep the spike: all, or last
