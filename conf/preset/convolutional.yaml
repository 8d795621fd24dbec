# @package _global_
# A small convolutional network that fits 40% wrong labels: with ReLU, with a spike, and its signal part.
defaults:
  - override /dataset: digits
  - override /noise: flip
  - override /activation: spiky_relu
  - override /estimator: module
  - override /experiment: compare

repeats: 6
rho: 1
gamma: 0.005 # Chosen on the draws of seed=100.
dataset:
  n_train: 500
  n_test: 350
noise:
  rate: 0.4
estimator:
  module: cnn
  options:
    width: 1024
schedule:
  epochs: 400
  until_train_mse: 0.002
experiment:
  methods:
    ridge: null
    spiky: null
    plain: null
    relu: activation=relu
    paper: gamma=2e-4
    last: estimator.spike_layers=last
    all: ""
