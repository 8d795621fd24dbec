# @package _global_
# The coordinate test: how far three steps move the preactivations, in each parametrisation.
defaults:
  - override /activation: relu
  - override /schedule: gd
  - override /experiment: coordinates

d: 4
n: 16
n_test: 16
repeats: 12
estimator:
  depth: 3
experiment:
  widths: [128, 256, 512, 1024]
  methods:
    mup: estimator.parametrization=mup schedule.lr=0.05
    mup_adam: estimator.parametrization=mup schedule=adam schedule.lr=0.001
    mup_spiky: estimator.parametrization=mup schedule.lr=0.05 activation=spiky_relu
    ntk: schedule.lr=0.05
    # No one rate is stable at every width here: lr=auto falls like 1/width.
    standard: estimator.parametrization=standard
