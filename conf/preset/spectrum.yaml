# @package _global_
# Lemma B.1 and Proposition 5 for the Laplace kernel on the sphere.
defaults:
  - override /experiment: spectrum
  - override /kernel: laplace

d: 2
n: 1000
repeats: 2
