# @package _global_
# The spiky network of Figure 1: its signal part, and its spike part beside the label noise.
defaults:
  - override /activation: spiky_relu
  - override /experiment: paper/parts

n: 15
rho: 1.0
gamma: 2.0e-4
