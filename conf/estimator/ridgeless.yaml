# The interpolant of least norm.
_target_: spikecli.solvers.Ridgeless
ridge: 0
