# The coordinate test: how far a few steps move each layer's preactivations, as the width grows.
_target_: spikecli.experiments.coordinates.CoordinateExperiment
widths: [64, 256, 1024]  # units of each half
epochs: 3  # in place of schedule.epochs
methods: {}  # label: overrides, such as another parametrization. Without any, the run's own settings
