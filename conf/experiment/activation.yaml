_target_: spikecli.experiments.activation.ActivationExperiment
x_max: 3.0
points: 2001
