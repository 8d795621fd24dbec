# 1 at equal inputs, else 0. It has no bandwidth.
_target_: spikecli.kernels.Dirac
