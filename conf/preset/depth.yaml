# @package _global_
# Networks of 2 to 4 layers, with the spike in every hidden layer, in the last only, or in none.
defaults:
  - override /activation: spiky_relu
  - override /schedule: gd
  - override /experiment: compare

d: 4
n: 32
n_test: 1000
repeats: 8
# At the paper's 1/5000 the sine is too low for layers this narrow to fit the noise with it.
gamma: 0.005
estimator:
  width: 256
schedule:
  epochs: 1000
experiment:
  methods:
    ridge: null
    spiky: null
    plain: null
    depth2_none: estimator.depth=2 rho=0
    depth2_all: estimator.depth=2
    depth3_none: estimator.depth=3 rho=0
    depth3_last: estimator.depth=3 estimator.spike_layers=last
    depth3_all: estimator.depth=3 estimator.spike_layers=all
    depth4_none: estimator.depth=4 rho=0
    depth4_last: estimator.depth=4 estimator.spike_layers=last
    depth4_all: estimator.depth=4 estimator.spike_layers=all
