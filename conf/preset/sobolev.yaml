# @package _global_
# Theorem G.5 where it is tight: the spiky-smooth interpolant of three Sobolev targets on the circle.
defaults:
  - override /experiment: scaling
  - override /kernel: spiky_matern
  - override /target: sobolev

n_test: 1000
rho: theory
gamma: theory
experiment:
  sizes: [32, 64, 128, 256, 512, 1024, 2048]
  exact_points: 1000
  predict: true
  methods:
    rough: target.smoothness=0.75
    middle: target.smoothness=1
    smooth: target.smoothness=1.5
