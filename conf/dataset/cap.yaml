# Uniform on the part of S^d whose last coordinate is below v.
_target_: spikecli.data.Cap
v: 0.0
project: false # Give the inputs as points of the unit ball (Lemma E.1).
ambient: null # rotates the points into this many coordinates
curvature: 0.0 # how far they then bend into the added ones
ambient_noise: 0.0 # the standard deviation of noise in each added direction
