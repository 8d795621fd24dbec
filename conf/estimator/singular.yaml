# The average of the targets, weighted by r^(-beta).
_target_: spikecli.methods.Singular
beta: null # The dimension.
