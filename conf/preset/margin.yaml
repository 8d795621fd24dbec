# @package _global_
# The share of support vectors for Gaussian inputs. At 1, the hard margin is the interpolant.
defaults:
  - override /experiment: scaling
  - override /dataset: gaussian
  - override /kernel: linear
  - override /estimator: max_margin
  - override /task: classify

n_test: 100
repeats: 30
experiment:
  sizes: [16, 32, 64, 128]
  dimensions: [40, 150, 400, 1000]
  measure: support_share
