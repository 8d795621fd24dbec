# @package _global_
# Excess risk over ρ and γ on the sphere, with Laplace and with Gaussian parts: a smooth target.
defaults:
  - override /target: smooth_mix
  - override /experiment: paper/heatmaps

n: 1000
d: 2
repeats: 16
noise:
  variance: 0.5
experiment:
  methods:
    Laplace: ""
    Gaussian: kernel=spiky_gaussian
