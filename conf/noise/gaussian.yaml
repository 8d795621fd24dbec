_target_: spikecli.data.GaussianNoise
variance: 0.25
