# (gain x.z + offset)^degree
_target_: spikecli.kernels.Polynomial
degree: 2
gain: 1.0
offset: 1.0
scales: null # auto, or a list: each column is divided by its own
