# @package _global_
# Mean-field training on the circle in small steps, where the sine's slope holds the weights.
defaults:
  - override /activation: spiky_relu
  - override /schedule: gd
  - override /experiment: features

n: 15
n_test: 500
repeats: 16
estimator:
  parametrization: mup
  twin: false
  width: 640
schedule:
  lr: 0.01
  epochs: 20000
experiment:
  methods:
    relu: activation=relu
    spiky: ""
    gentle: rho=0.01 gamma=0.02  # The paper's height, and a tenth of its slope.
