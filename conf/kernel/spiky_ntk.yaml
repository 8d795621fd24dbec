# The ReLU NTK + rho exp(-r^2/gamma)
_target_: spikecli.kernels.ReluNTK
depth: 2
bias: 1.0
spike:
  _target_: spikecli.kernels.Gaussian
