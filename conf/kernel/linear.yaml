# x.z + offset: least squares, of least norm
_target_: spikecli.kernels.LinearKernel
offset: 0.0 # Above 0, the fit has an intercept.
scales: null # auto, or a list: each column is divided by its own
