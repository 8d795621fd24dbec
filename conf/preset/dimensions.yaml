# @package _global_
# Remarks 3 and 10: the plain and the spiky-smooth interpolant from d = 1 to d = 16.
defaults:
  - override /experiment: scaling

n_test: 2000
rho: theory
gamma: theory
experiment:
  sizes: [64, 128, 256, 512, 1024, 2048]
  dimensions: [1, 2, 4, 8, 16]
  predict: true
  methods:
    laplace: spike=none
    spiky: ""
