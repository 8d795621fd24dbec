# @package _global_
# The plain interpolant, the spiky one and its signal part, under perturbations on the sphere.
defaults:
  - override /experiment: robustness

d: 2
n: 500
n_test: 1000
repeats: 10
