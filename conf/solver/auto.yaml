# Whichever of dense and cg should be faster and fits in memory.
_target_: spikecli.solvers.AutoSolver
tol: 1.0e-6 # the largest relative residual that counts as solved
max_iter: 500 # the most iterations, where cg is chosen
