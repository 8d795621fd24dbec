# @package _global_
# Trained on a hemisphere, and tested on a tilt of it or beyond it, on the whole sphere.
defaults:
  - override /experiment: scaling
  - override /dataset: cap

d: 2
n_test: 1000
rho: theory
gamma: theory
experiment:
  sizes: [64, 128, 256, 512, 1024]
  exact_points: 1000
  methods:
    spiky_tilt: shift=tilt
    ridge_tilt: shift=tilt spike=none estimator=ridge
    plain_tilt: shift=tilt spike=none
    spiky_beyond: shift=sphere
    ridge_beyond: shift=sphere spike=none estimator=ridge
    plain: spike=none
    noiseless_beyond: shift=sphere spike=none noise.variance=0
