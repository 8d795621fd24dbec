# @package _global_
# Theorem G.5: the spiky-smooth interpolant attains the rate of tuned ridge regression.
# Its hypotheses: rho/n = n^(-s/(s* + d/2)) with s > s*, gamma=theory, and Gaussian noise.
defaults:
  - override /experiment: scaling

d: 2
rho: theory
gamma: theory
theory:
  target_smoothness: 1.4 # The theorem needs it below the kernel's 1.5.
experiment:
  methods:
    spiky: ""
    ridge: spike=none estimator=ridge rho=auto
