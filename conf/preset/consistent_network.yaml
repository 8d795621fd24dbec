# @package _global_
# A trained spiky network whose width grows with n nearly fits the noise, and its risk falls.
defaults:
  - override /activation: spiky_relu
  - override /experiment: scaling

d: 4
n_test: 1000
repeats: 5
rho: theory
gamma: theory
schedule:
  epochs: 15
experiment:
  sizes: [16, 32, 64, 128, 256, 512]
  exact_points: 0
  methods:
    # This keeps pace with n/(rho·gamma), which here is n^2.06·log n.
    growing: estimator.width=power:0.25:2.25 +estimator.history=false
    fixed: estimator.width=256 +estimator.history=false
    limit: estimator=network_limit
    relu_limit: activation=relu estimator=network_limit
