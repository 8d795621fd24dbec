# The error over the spike's height and bandwidth. A number for rho or gamma replaces its list.
_target_: spikecli.experiments.grid.GridExperiment
rhos: [0.01, 0.1, 0.5, 1, 10, 100]
gammas: [1.0e-5, 0.001, 0.005, 0.01, 0.05]
methods: {}  # a heat map for each label: overrides, as in +experiment.methods.ntk='kernel=spiky_ntk'
