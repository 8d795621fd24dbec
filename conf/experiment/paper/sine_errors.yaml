_target_: spikecli.paper.activations.SineErrors
nngp_gammas: [0.08, 0.05, 0.025]
gammas: [0.075, 0.04, 0.01]  # the NTK's; a number for gamma replaces both lists
x_max: 2.5
points: 1201
