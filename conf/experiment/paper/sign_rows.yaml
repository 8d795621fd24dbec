_target_: spikecli.paper.activations.SignRows
gammas: [0.1, 0.05, 0.01, 0.005]  # a number for gamma replaces the list
x_max: 3.0
points: 1201
part: whole  # or spike: the spike's own activation
signs: [plus, bialternating, random]
draws: 3  # of random signs
