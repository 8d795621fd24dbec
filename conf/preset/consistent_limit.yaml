# @package _global_
# Infinitely wide spiky networks of 2 and 4 layers interpolate and are consistent; ReLU's is not.
defaults:
  - override /activation: spiky_relu
  - override /estimator: network_limit
  - override /experiment: scaling

d: 2
n_test: 2000
repeats: 4
rho: theory
gamma: theory
experiment:
  sizes: [64, 256, 1024, 4096, 16384, 65536]
  exact_points: 0
  methods:
    spiky: ""
    deep_spiky: estimator.depth=4
    relu: activation=relu estimator=network_limit
