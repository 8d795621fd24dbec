# @package _global_
# Figure 1 on 100 draws of data and weights: means, in bands from 2.5% to 97.5%.
defaults:
  - override /activation: spiky_relu
  - override /experiment: paper/bands

n: 15
repeats: 100
rho: 1.0
gamma: 0.01  # the kernel's
activation:
  gamma: 2.0e-4  # the network's
experiment:
  methods:
    laplace: activation=none kernel=laplace kernel.bandwidth=0.4
    spiky_kernel: activation=none
    relu: >-
      activation=relu estimator.width=${estimator.width} estimator.depth=${estimator.depth}
      estimator.train=${estimator.train}
    spiky_network: ""
