_target_: spikecli.paper.activations.Components
gammas: [0.2, 0.1, 0.05]  # a number for gamma replaces the list
x_max: 2.5
points: 1201
part: spike  # the spike's own activation, or the whole
signs: [bialternating, random]
draws: 1  # of random signs
