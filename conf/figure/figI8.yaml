# @package _global_
# The NNGP activations of Gaussian spikes, and their Hermite coefficients.
defaults:
  - override /activation: hermite
  - override /experiment: paper/components

rho: 1.0
activation:
  limit: nngp
