# @package _global_
# Plain and spiky-smooth kernels and networks overfit 15 noisy points on the circle.
defaults:
  - override /activation: spiky_relu
  - override /experiment: paper/fits

n: 15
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
