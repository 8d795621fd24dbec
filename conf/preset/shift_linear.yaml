# @package _global_
# Least squares with 10 strong and 990 weak directions, tested with the variances of both changed.
defaults:
  - override /experiment: scaling
  - override /dataset: gaussian
  - override /kernel: linear

d: 1000
n_test: 500
repeats: 16
dataset:
  spectrum: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1e-5]
experiment:
  sizes: [32, 64, 128, 256, 512]
  methods:
    same: ""
    to_strong: shift=variances shift.factors=[2,2,2,2,2,2,2,2,2,2,0.5]
    to_weak: shift=variances shift.factors=[0.5,0.5,0.5,0.5,0.5,0.5,0.5,0.5,0.5,0.5,2]
