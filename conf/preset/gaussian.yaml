# @package _global_
# Catastrophic overfitting: the Gaussian interpolant, as far as float64 goes, or with solver=precise further.
# At n = 800 the first draw's risk agrees to 1e-4 with a solution refined in extended precision.
# solver=precise takes some ten minutes, and its 4 repeats are too few for a verdict.
defaults:
  - override /experiment: scaling
  - override /kernel: gaussian

# Of each pair, the first value is for solver=precise, and the second for float64.
d: 3
n_test: ${spikecli.if_precise:500,4000}
repeats: ${spikecli.if_precise:4,16} # The risk is heavy-tailed.
solver:
  tol: ${spikecli.if_precise:1.0e-16,1.0e-3} # At n = 800 Cholesky leaves residuals up to 2e-4.
experiment:
  sizes: ${spikecli.if_precise:[50,100,200,400,800,1600],[50,100,200,400,800]}
  exact_points: ${spikecli.if_precise:250,2000} # A few test inputs carry most of the variance.
