# Uniform in the unit ball of R^d.
_target_: spikecli.data.Ball
