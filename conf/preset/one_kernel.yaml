# @package _global_
# Remark G.4: the interpolant of one fixed kernel, with spikes at all scales, as n grows.
# Beyond these sizes, one fit to pure noise gives the variance to about 2%, since it has some n/ln n
# degrees of freedom: spikecli kernel=multiscale target=zero d=2 n=1048576 n_test=1e5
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
