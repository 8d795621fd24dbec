# Full-batch gradient descent.
_target_: spikecli.networks.GD
lr: auto  # 0.2, or half the stability limit where 0.2 is not safely stable
epochs: 2500  # steps
