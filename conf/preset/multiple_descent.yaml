# @package _global_
# Multiple descent: a Gaussian kernel on S^19 peaks where n passes the 21, 230 and 1,750 harmonics up to a degree.
defaults:
  - override /experiment: scaling
  - override /kernel: gaussian

d: 19
n_test: 500
rho: 1.0
kernel:
  bandwidth: 10.0
experiment:
  sizes: [8, 14, 21, 35, 70, 140, 230, 350, 640, 1100, 1750, 2500, 4000]
  predict: true
  methods:
    gaussian: ""
    spiky: spike=gaussian
