# exp(-r/bandwidth) + rho exp(-r/gamma)
_target_: spikecli.kernels.Laplace
bandwidth: ${spikecli.default_bandwidth:} # median for classes and images, and otherwise 1.0
spike:
  _target_: spikecli.kernels.Laplace
