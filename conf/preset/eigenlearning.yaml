# @package _global_
# The risk predicted from the spectrum, laid over the measured one.
defaults:
  - override /experiment: scaling

n_test: 4000
rho: theory
gamma: theory
experiment:
  sizes: [64, 128, 256, 512, 1024, 2048]
  dimensions: [1, 2, 4]
  predict: true
  methods:
    laplace: spike=none
    spiky: ""
