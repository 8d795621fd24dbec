# @package _global_
# How fast a network nears its limit, and the width from which its overfitting is benign.
defaults:
  - override /activation: spiky_relu
  - override /experiment: width

d: 2
n: 64
n_test: 1000
repeats: 8
schedule:
  lr: 0.04
  epochs: 60
experiment:
  widths: [256, 1024, 4096, 16384, 65536]
  methods:
    base: ""
    few_points: n=32
    many_points: n=128
    wide_spike: gamma=2e-3
    thin_spike: gamma=2e-5
    no_spike: rho=0
