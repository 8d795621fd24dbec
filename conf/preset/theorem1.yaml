# @package _global_
# Theorem 1: the Laplace interpolant on the disc is inconsistent.
defaults:
  - override /experiment: scaling
  - override /dataset: ball
  - override /target: bump
  - override /kernel: laplace

d: 2 # So that s = 3/2 is at most 3d/4.
