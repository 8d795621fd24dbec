# exp(-r/bandwidth) + rho exp(-r/gamma)
_target_: spikecli.kernels.Laplace
bandwidth: 1.0
spike:
  _target_: spikecli.kernels.Laplace
