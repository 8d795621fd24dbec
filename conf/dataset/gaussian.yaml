# Normal in R^d. Coordinate k has the variance: variance * spectrum[k] / k^decay / ln(k+1)^log_decay
_target_: spikecli.data.Normal
variance: 1.0
spectrum: null # a list, whose last entry stands for all further coordinates
decay: 0.0
log_decay: 0.0
ambient: null # rotates the points into this many coordinates
curvature: 0.0 # how far they then bend into the added ones
ambient_noise: 0.0 # the standard deviation of noise in each added direction
