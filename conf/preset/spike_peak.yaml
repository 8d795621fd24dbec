# @package _global_
# Does a spike remove the peak? Least squares and random features, with 100 features each.
defaults:
  - override /experiment: scaling
  - override /dataset: gaussian
  - override /kernel: random_features

d: 20
n_test: 500
repeats: 40
rho: 0.25
kernel:
  width: 100
noise:
  variance: 1.0
experiment:
  sizes: [10, 25, 50, 80, 100, 125, 200, 400]
  exact_points: 0
  predict: true
  methods:
    linear: kernel=linear d=100
    linear_spike: kernel=linear d=100 spike=laplace rho=100 # σ²d/‖β‖², the best ridge.
    relu: activation=relu
    relu_spike: activation=relu spike=laplace
    spiky_relu: activation=spiky_relu
