# norm * (x1 + ... + xD) / sqrt(D)
_target_: spikecli.data.LinearMix
norm: 1.0 # the length of the coefficient vector
