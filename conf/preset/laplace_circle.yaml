# @package _global_
# Tempered overfitting: the Laplace interpolant on the circle tends to 2/3 of the noise's variance.
defaults:
  - override /experiment: scaling
  - override /kernel: laplace

d: 1
