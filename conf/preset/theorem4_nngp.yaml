# @package _global_
# Theorem 4: the interpolant of a deep ReLU NNGP kernel on a cap is inconsistent.
# Its hypotheses: a cap, d >= 6, a depth of 3 or more, and no biases.
defaults:
  - override /experiment: scaling
  - override /dataset: cap
  - override /target: bump
  - override /kernel: relu_nngp

d: 6 # The least that the theorem covers.
