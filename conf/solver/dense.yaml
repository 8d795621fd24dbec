# Cholesky or an eigendecomposition of the whole kernel matrix: every estimator, in n² memory.
_target_: spikecli.solvers.DenseSolver
tol: 1.0e-6 # the largest relative residual that counts as solved
