# The 1-nearest-neighbour rule.
_target_: spikecli.methods.Nearest
