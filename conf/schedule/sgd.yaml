# Stochastic gradient descent, as in the paper.
_target_: spikecli.networks.SGD
lr: auto  # 0.04, or half the stability limit where 0.04 is not safely stable
epochs: 2500  # passes over the training set
batch_size: 1  # points in one step
weight_decay: 0.0  # each step also multiplies the parameters by 1 - lr * weight_decay
until_train_mse: null  # stop at this train MSE; epochs is then the most
loss: mse  # or, for classes, cross_entropy
