# @package _global_
# The Laplace interpolant on S² in 3 coordinates and in 100: curved, with noise off it, and beside S⁸.
defaults:
  - override /experiment: scaling

d: 2
n_test: 500
rho: theory
gamma: theory
experiment:
  sizes: [64, 128, 256, 512, 1024]
  methods:
    sphere: spike=none
    curved: spike=none dataset.ambient=100 dataset.curvature=0.5
    noisy: spike=none dataset.ambient=100 dataset.curvature=0.5 dataset.ambient_noise=0.02
    eight: spike=none dataset.ambient=100 d=8
    spiky_curved: dataset.ambient=100 dataset.curvature=0.5
