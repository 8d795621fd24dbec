# Two equally likely normal classes in R^d, whose means differ in x1. Each is as in dataset=gaussian.
_target_: spikecli.data.TwoGaussians
separation: 2.0 # the distance between the means
variance: 1.0
spectrum: null
decay: 0.0
log_decay: 0.0
ambient: null # rotates the points into this many coordinates
curvature: 0.0 # how far they then bend into the added ones
ambient_noise: 0.0 # the standard deviation of noise in each added direction
