# @package _global_
# The Laplace interpolant's variance on S^d, beside σ²/d.
defaults:
  - override /experiment: scaling
  - override /kernel: laplace
  - override /target: zero # So the risk is the variance.

n_test: 500
noise:
  variance: 1.0
experiment:
  sizes: [256, 512, 1024, 2048]
  dimensions: [2, 4, 9, 14, 32, 64]
  predict: true
