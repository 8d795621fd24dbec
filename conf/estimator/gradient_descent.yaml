_target_: spikecli.solvers.GradientDescent
ridge: 0
lr: null # Half the stability limit.
steps: 1000
