# Full-batch gradient descent.
_target_: spikecli.networks.GD
lr: auto  # 0.2, or half the stability limit where 0.2 is not safely stable
epochs: 2500  # steps
weight_decay: 0.0  # each step also multiplies the parameters by 1 - lr * weight_decay
until_train_mse: null  # stop at this train MSE; epochs is then the most
loss: mse  # or, for classes, cross_entropy
