# @package _global_
# The NTK activation of a Gaussian spike alone, on ±3.
defaults:
  - override /activation: hermite
  - override /experiment: paper/sign_rows

rho: 1.0
experiment:
  part: spike
