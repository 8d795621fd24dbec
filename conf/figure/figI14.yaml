# @package _global_
# The sine is the NNGP activation of a Gaussian spike, and nears its NTK activation as γ falls.
defaults:
  - override /activation: hermite
  - override /experiment: paper/sine_errors

rho: 1.0
