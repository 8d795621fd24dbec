# Several methods on the same draws. Each entry is a label and the overrides that make its method.
_target_: spikecli.experiments.compare.CompareExperiment
methods:
  ridge: spike=none estimator=ridge
  spiky: ""
  plain: spike=none
