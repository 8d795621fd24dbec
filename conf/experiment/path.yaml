# Errors and norm along the estimator's t, steps or ridge; for ridgeless, along time and ridge.
_target_: spikecli.experiments.path.PathExperiment
points: 80
c_fit: 0.25 # Condition (O): train MSE at most (1 - c_fit) times the noise's variance.
noise_variance: null # That variance, for a file.
along: null # Another argument of the estimator to follow, such as one of your own filter's,
ends: null # with its first and last value, as [first,last].
