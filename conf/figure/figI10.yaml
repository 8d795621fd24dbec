# @package _global_
# The NNGP activation of a Gaussian spike alone, on ±4.
defaults:
  - override /activation: hermite
  - override /experiment: paper/sign_rows

rho: 1.0
activation:
  limit: nngp
experiment:
  part: spike
  x_max: 4.0
