# @package _global_
# The excess risk against n, its limit, and a verdict: benign, tempered, catastrophic or undecided.
repeats: 8 # The verdict needs an interval.
experiment:
  _target_: spikecli.experiments.scaling.ScalingExperiment
  sizes: [64, 128, 256, 512, 1024, 2048, 4096]
  methods: {} # Labels, each with the overrides that make its method.
  dimensions: [] # Every method is run with each of these d.
  exact_points: 500 # Test inputs for bias² and variance; 0 leaves them out.
  probes: 8 # Solves that estimate the variance where there is no dense factor; 0 leaves it out.
  predict: false # Add the risk predicted from the spectrum.
  measure: null # The one that is judged. null: the excess error, or a file's test error.
