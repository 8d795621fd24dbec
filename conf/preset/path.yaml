# @package _global_
# Theorem 1 and Proposition 2: the risk is high wherever (O) holds, and the norm stays bounded.
defaults:
  - override /experiment: path
  - override /dataset: ball
  - override /target: bump
  - override /kernel: laplace

d: 2
n: 1000
n_test: 4000
repeats: 4
