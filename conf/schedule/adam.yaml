# Adam, with the decays 0.9 and 0.999.
_target_: spikecli.networks.Adam
lr: auto  # a rate at which one step moves the output by about 0.1; 1e-3 at most, or 0.03 under mup
epochs: 2500  # passes over the training set
batch_size: 32  # points in one step
weight_decay: 0.0  # each step also multiplies the parameters by 1 - lr * weight_decay
until_train_mse: null  # stop at this train MSE; epochs is then the most
loss: mse  # or, for classes, cross_entropy
