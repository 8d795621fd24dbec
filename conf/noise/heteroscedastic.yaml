# Gaussian, with the variance times 1 + x1/2.
_target_: spikecli.data.HeteroscedasticNoise
variance: 0.25
