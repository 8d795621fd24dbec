# @package _global_
# Theorem 4: the interpolant of a deep ReLU NTK on a cap is inconsistent.
# Its hypotheses: a cap, d >= 2, and biases that start at zero.
defaults:
  - override /experiment: scaling
  - override /dataset: cap
  - override /target: bump
  - override /kernel: relu_ntk

d: 2
kernel:
  depth: 3
