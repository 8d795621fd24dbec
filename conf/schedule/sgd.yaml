# Stochastic gradient descent, as in the paper.
_target_: spikecli.networks.SGD
lr: auto  # 0.04, or half the stability limit where 0.04 is not safely stable
epochs: 2500  # passes over the training set
batch_size: 1  # points in one step
