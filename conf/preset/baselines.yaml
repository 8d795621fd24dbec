# @package _global_
# The spiky-smooth and the plain interpolant beside two local rules that also interpolate.
defaults:
  - override /experiment: scaling

d: 2
n_test: 2000
rho: theory
gamma: theory
experiment:
  methods:
    spiky: ""
    laplace: spike=none
    singular: estimator=singular
    nearest: estimator=nearest
