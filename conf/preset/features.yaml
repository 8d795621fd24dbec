# @package _global_
# Does a spike stop feature learning, on a target of one direction in 32 dimensions?
defaults:
  - override /dataset: gaussian
  - override /target: multi_index
  - override /activation: spiky_relu
  - override /schedule: gd
  - override /experiment: features

d: 32
n: 256
n_test: 500
repeats: 6
target:
  directions: 1
noise:
  variance: 0.1
estimator:
  parametrization: mup
  width: 64
schedule:
  lr: 0.2
  epochs: 600
experiment:
  # The sine has the height sqrt(rho * gamma) and the slope sqrt(2 * rho).
  methods:
    lazy: activation=relu estimator.parametrization=ntk estimator.width=256
    relu: activation=relu
    spiky: ""
    steep: rho=25 gamma=8e-6  # The paper's height, and 5 times its slope.
    tall: gamma=0.1  # The paper's slope, and 22 times its height.
    tall_decay: gamma=0.1 schedule.weight_decay=0.02  # The decay keeps it from finishing the fit.
