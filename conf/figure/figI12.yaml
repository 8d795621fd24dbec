# @package _global_
# A spike's NTK activation, the spiky-smooth activation minus the smooth one, and the sine.
defaults:
  - override /activation: hermite
  - override /experiment: paper/decomposition

rho: 1.0
