_target_: spikecli.paper.profile.Profile
x_max: 0.15
points: 1201
