_target_: spikecli.data.StudentNoise
variance: 0.25
df: 5
