# @package _global_
# How well a row's loss tells whether it was a training row, for a fit and for its signal part.
defaults:
  - override /experiment: scaling

n_test: 4000
repeats: 16
measures: [membership]
experiment:
  sizes: [64, 128, 256, 512, 1024]
  exact_points: 0
  methods:
    spiky_d2: d=2
    spiky_d16: d=16
    plain_d2: d=2 spike=none
