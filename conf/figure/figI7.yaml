# @package _global_
# The NNGP activations of spiky-smooth Gaussian kernels: γ sets the frequency, not the amplitude.
defaults:
  - override /activation: hermite
  - override /experiment: paper/sign_rows

rho: 1.0
activation:
  limit: nngp
