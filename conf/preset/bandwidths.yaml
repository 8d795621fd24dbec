# @package _global_
# The Gaussian interpolant while its bandwidth shrinks. On S⁴ the squared spacing goes as n^(-1/2).
defaults:
  - override /experiment: scaling
  - override /kernel: gaussian

d: 4
n_test: 1000
solver:
  tol: 1.0e-3 # The fixed bandwidth is near the end of float64.
experiment:
  sizes: [64, 128, 256, 512, 1024]
  exact_points: 1000
  methods:
    fixed: kernel.bandwidth=1
    slow: kernel.bandwidth=power:3:-1/4
    matched: kernel.bandwidth=power:8:-1/2
    narrow: kernel.bandwidth=power:1:-1/2
    fast: kernel.bandwidth=power:64:-3/2
