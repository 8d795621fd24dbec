# @package _global_
# The spiky interpolant and its signal part in L4, the supremum and H1, from d = 1 to d = 4.
defaults:
  - override /experiment: scaling

n_test: 2048
repeats: 5
rho: theory
gamma: theory
measures: [l4, sup, h1]
experiment:
  sizes: [64, 160, 400, 1000]
  exact_points: 0
  methods:
    d1: d=1
    d2: d=2
    d3: d=3
    d4: d=4
    d3_auto: d=3 gamma=auto
