# @package _global_
# Benign overfitting by the covariance's tail: least squares with eigenvalues 1/(k ln²(k+1)), k^-1.5 and k^-2.
defaults:
  - override /experiment: scaling
  - override /dataset: gaussian
  - override /kernel: linear

d: power:4:1.5 # Far above n, as the theorem's infinite dimension is.
n_test: 200
experiment:
  sizes: [16, 32, 64, 128, 256, 512]
  exact_points: 200
  predict: true
  methods:
    log_tail: dataset.decay=1 dataset.log_decay=2
    power_15: dataset.decay=1.5
    power_2: dataset.decay=2
