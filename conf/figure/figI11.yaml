# @package _global_
# The NTK activation of a Gaussian spike alone, on ±4: only the signs + + − − keep it bounded.
defaults:
  - override /activation: hermite
  - override /experiment: paper/sign_rows

rho: 1.0
experiment:
  part: spike
  x_max: 4.0
