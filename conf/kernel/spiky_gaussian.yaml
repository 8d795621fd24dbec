# exp(-r^2/bandwidth) + rho exp(-r^2/gamma)
_target_: spikecli.kernels.Gaussian
bandwidth: 1.0
spike:
  _target_: spikecli.kernels.Gaussian
