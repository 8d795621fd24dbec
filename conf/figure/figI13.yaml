# @package _global_
# The errors of the additive decomposition and of the sine in Figure I.12.
defaults:
  - override /activation: hermite
  - override /experiment: paper/decomposition

rho: 1.0
experiment:
  show: errors
