# @package _global_
# Catastrophic overfitting: the Gaussian interpolant, at sizes that float64 can still solve.
defaults:
  - override /experiment: scaling
  - override /kernel: gaussian

d: 3
experiment:
  sizes: [50, 100, 200, 400, 800]
  exact_points: ${n_test} # A few test inputs carry most of the variance.
