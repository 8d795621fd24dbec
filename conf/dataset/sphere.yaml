# Uniform on S^d in R^(d+1); d=1 is the circle.
_target_: spikecli.data.Sphere
ambient: null # rotates the points into this many coordinates
curvature: 0.0 # how far they then bend into the added ones
ambient_noise: 0.0 # the standard deviation of noise in each added direction
