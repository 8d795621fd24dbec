# How a network's first layer moves during training, and whether towards a multi_index target.
_target_: spikecli.experiments.features.FeatureExperiment
methods: {}  # label: overrides, such as another parametrization. Without any, the run's own settings
