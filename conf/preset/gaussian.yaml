# @package _global_
# Catastrophic overfitting: the Gaussian interpolant, at sizes that float64 can still solve.
defaults:
  - override /experiment: scaling
  - override /kernel: gaussian

d: 3
n_test: 4000
repeats: 16 # The risk is heavy-tailed.
solver:
  tol: 1.0e-3 # What counts as interpolating. At n = 800 Cholesky leaves up to 2e-4.
experiment:
  sizes: [50, 100, 200, 400, 800]
  exact_points: 2000 # A few test inputs carry most of the variance.
