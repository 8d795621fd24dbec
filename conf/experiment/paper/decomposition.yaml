_target_: spikecli.paper.activations.Decomposition
gammas: [0.05, 0.04, 0.02, 0.01]  # a number for gamma replaces the list
x_max: 4.0
points: 1201
show: curves  # or errors
