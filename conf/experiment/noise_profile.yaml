# @package _global_
# The test error against the share of flipped training labels.
repeats: 3 # The bands need several draws.
experiment:
  _target_: spikecli.experiments.noise_profile.NoiseProfileExperiment
  rates: [0, 0.1, 0.2, 0.3, 0.4, 0.5]
  methods: # Labels, each with the overrides that make its method.
    spiky: ""
    ridge: spike=none estimator=ridge
    plain: spike=none
    nearest: estimator=nearest
