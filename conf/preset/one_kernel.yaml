# @package _global_
# Remark G.4: the interpolant of one fixed kernel, with spikes at all scales, as n grows.
defaults:
  - override /experiment: scaling
  - override /kernel: multiscale

n_test: 2000
repeats: 4
experiment:
  sizes: [64, 256, 1024, 4096, 16384, 65536]
  exact_points: 2000
  probes: 4
  predict: true
  methods:
    circle: d=1
    sphere: d=2
