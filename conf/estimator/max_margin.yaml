# The hard-margin classifier with `kernel`, without an intercept. solver.tol bounds its duality gap.
_target_: spikecli.methods.MaxMargin
