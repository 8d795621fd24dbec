# The ReLU NTK + rho exp(-r^2/gamma)
_target_: spikecli.kernels.ReluNTK
depth: 2
bias: 1.0
scales: null # auto, or a list: each column is divided by its own
spike:
  _target_: spikecli.kernels.Gaussian
