# Several methods on the same draws. Each entry is a label and the overrides that make its method.
_target_: spikecli.experiments.compare.CompareExperiment
methods:
  ridge: spike=none estimator=ridge
  spiky: ""
  plain: spike=none
measure: null # Whose paired differences are given. null: the excess error, or a file's test error.
