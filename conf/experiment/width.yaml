# The distance from a trained network to its infinite-width limit, as the width grows.
_target_: spikecli.experiments.width.WidthExperiment
widths: [64, 256, 1024, 4096, 16384]  # units of each half
tolerance: 0.05  # benign: train MSE and extra test MSE are at most this share of ridge's test MSE
methods: {}  # label: overrides, such as another n or gamma. Without any, the run's own settings
