# @package _global_
# The NTK activations of spiky-smooth Gaussian kernels with ρ = 0.1.
defaults:
  - override /activation: hermite
  - override /experiment: paper/sign_rows

rho: 0.1
