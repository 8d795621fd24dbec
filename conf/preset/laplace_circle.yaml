# @package _global_
# Tempered overfitting: the Laplace interpolant on the circle tends to 2/3 of the noise's variance.
# It meets the hypotheses of Theorem 6, and has the limit of linear interpolation.
defaults:
  - override /experiment: scaling
  - override /kernel: laplace

d: 1
