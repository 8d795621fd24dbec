# @package _global_
# The interpolating ReLU network of least norm on an interval, in L1 and in L2.
defaults:
  - override /experiment: scaling
  - override /dataset: ball
  - override /estimator: min_norm_relu

d: 1
n_test: 20000 # A spike is as wide as one interval, and each must be hit.
repeats: 16
experiment:
  sizes: [32, 128, 512, 2048, 8192]
  measure: l1_risk
