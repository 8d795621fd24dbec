# @package _global_
# The spiky kernel of Figure 1: its signal part, and its spike part beside the label noise.
defaults:
  - override /experiment: paper/parts

n: 15
rho: 1.0
gamma: 0.01
