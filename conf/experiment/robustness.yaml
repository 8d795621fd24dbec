# The error near training and test points, under random and worst-case moves on the domain.
_target_: spikecli.experiments.robustness.RobustnessExperiment
radii: auto  # a list, or auto: 0, then from inside the thinnest spike to the data's own scale
points: 100  # the training points that are moved, and as many test points
methods: {}  # label: overrides. Without any, a spiky method is compared with itself at rho=0
