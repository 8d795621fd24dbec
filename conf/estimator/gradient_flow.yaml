_target_: spikecli.solvers.GradientFlow
ridge: 0
t: 100
