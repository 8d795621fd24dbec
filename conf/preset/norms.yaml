# @package _global_
# The spiky interpolant and its signal part in L4, the supremum and H1, from d = 1 to d = 3.
defaults:
  - override /experiment: scaling

n_test: 4000
repeats: 7
rho: theory
gamma: theory
measures: [l4, h1]
experiment:
  sizes: [32, 256, 2048]
  exact_points: 0
  methods:
    d1: d=1
    d2: d=2 measures=[l4,h1,sup] # The supremum is the largest noise, whatever d is.
    d3: d=3
    d3_auto: d=3 gamma=auto measures=[h1]
