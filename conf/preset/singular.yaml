# @package _global_
# The average of the labels with the weights r^(-beta), for beta below, at and above d = 2.
defaults:
  - override /experiment: scaling
  - override /estimator: singular

d: 2
n_test: 1000
experiment:
  methods:
    below: estimator.beta=1
    equal: estimator.beta=2
    above: estimator.beta=4
    far_above: estimator.beta=8
