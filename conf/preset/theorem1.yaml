# @package _global_
# Theorem 1: the Laplace interpolant on the disc is inconsistent.
# Its hypotheses: a bounded Lipschitz domain, a smooth f* of compact support, Gaussian noise, and
# s in (d/2, 3d/4]. An interpolant meets the conditions (O) and (N).
defaults:
  - override /experiment: scaling
  - override /dataset: ball
  - override /target: bump
  - override /kernel: laplace

d: 2 # So that s = 3/2 is at most 3d/4.
