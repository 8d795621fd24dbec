# Uniform on the corners {-1, 1}^d.
_target_: spikecli.data.Hypercube
solid: false # Draw from all of [-1, 1]^d.
ambient: null # rotates the points into this many coordinates
curvature: 0.0 # how far they then bend into the added ones
ambient_noise: 0.0 # the standard deviation of noise in each added direction
