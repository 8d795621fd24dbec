# @package _global_
# The share of support vectors in d = 2, with and without a spike and label noise.
defaults:
  - override /experiment: scaling
  - override /estimator: max_margin
  - override /task: classify
  - override /noise: flip

d: 2
n_test: 1000
repeats: 4
rho: theory
gamma: theory
kernel:
  bandwidth: 1
experiment:
  sizes: [64, 128, 256, 512, 1024]
  measure: support_share
  methods:
    spiky: ""
    spiky_clean: noise.rate=0
    low_spike: rho=0.1
    plain: spike=none
