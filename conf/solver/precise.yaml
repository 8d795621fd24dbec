# Ball arithmetic in as many bits as are needed: ridgeless and ridge, for up to 4,096 points.
_target_: spikecli.solvers.PreciseSolver
tol: 1.0e-16 # the proved error of a prediction, as a share of the largest target
max_bits: 8192 # a solve that needs more bits is an error
