# @package _global_
# The plain Laplace interpolant, while its dimension grows with n or its bandwidth shrinks.
defaults:
  - override /experiment: scaling
  - override /kernel: laplace

kernel:
  bandwidth: 2 # The half-width then reaches the nearest neighbour in every dimension.
n_test: 500
repeats: 4
experiment:
  sizes: [128, 256, 512, 1024, 2048, 4096]
  predict: true
  methods:
    narrowing: d=2 kernel.bandwidth=power:2:-1/4
    fixed: d=8
    root: d=power:2/3:1/2
    between: d=power:1/2:2/3
    proportional: d=power:1/4:1
