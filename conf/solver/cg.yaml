# Preconditioned conjugate gradients: ridgeless and ridge, in memory linear in n.
_target_: spikecli.solvers.ConjugateGradients
tol: 1.0e-6 # the largest relative residual that counts as solved
max_iter: 500 # a solve that needs more iterations is an error
