# Uniform in the unit ball of R^d.
_target_: spikecli.data.Ball
ambient: null # rotates the points into this many coordinates
curvature: 0.0 # how far they then bend into the added ones
ambient_noise: 0.0 # the standard deviation of noise in each added direction
