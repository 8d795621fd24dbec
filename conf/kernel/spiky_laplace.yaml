# exp(-r/bandwidth) + rho exp(-r/gamma)
_target_: spikecli.kernels.Laplace
bandwidth: ${spikecli.default_bandwidth:} # median for classes and images, adaptive for files, else 1.0
spike:
  _target_: spikecli.kernels.Laplace
