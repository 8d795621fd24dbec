# @package _global_
# A spiky-smooth kernel: a Laplace kernel plus a Laplace spike of height ρ and bandwidth γ.
defaults:
  - override /experiment: paper/profile

rho: 0.1
gamma: 0.01
