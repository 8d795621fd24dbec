# @package _global_
# Double descent: least squares of least norm across n = d, beside its exact mean and median.
defaults:
  - override /experiment: scaling
  - override /dataset: gaussian
  - override /kernel: linear

d: 100
n_test: 500
repeats: 100 # Near n = d the risk has a tail like 1/√t.
noise:
  variance: 0.1 # Low enough for the risk to fall before it peaks.
experiment:
  sizes: [10, 25, 50, 70, 85, 95, 99, 100, 101, 105, 115, 140, 200, 400, 1000]
  exact_points: 0
  predict: true
