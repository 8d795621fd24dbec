# @package _global_
# What 12 random hidden units add to the spike part of that network.
defaults:
  - override /activation: spiky_relu
  - override /experiment: paper/units

n: 15
rho: 1.0
gamma: 2.0e-4
