_target_: spikecli.solvers.Ridge
ridge: ${rho}
