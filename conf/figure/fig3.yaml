# @package _global_
# The NTK activations of Gaussian spikes, and their Hermite coefficients, which peak near 2/γ.
defaults:
  - override /activation: hermite
  - override /experiment: paper/components

rho: 1.0
