# @package _global_
# Networks of 2 to 4 layers, from narrow to infinite, with the spike in all layers or in the last.
defaults:
  - override /activation: spiky_relu
  - override /schedule: gd
  - override /experiment: width

d: 4
n: 32
n_test: 500
repeats: 6
gamma: 0.005
schedule:
  epochs: 150
experiment:
  widths: [64, 256, 1024]
  methods:
    depth2: ""
    depth3_last: estimator.depth=3 estimator.spike_layers=last
    depth3_all: estimator.depth=3
    # With this rho, the limit kernel's spike is as high as that of the last layer's with rho=1.
    depth3_all_matched: estimator.depth=3 rho=0.5
    depth4_last: estimator.depth=4 estimator.spike_layers=last
    depth4_all: estimator.depth=4
    depth4_all_matched: estimator.depth=4 rho=0.33
