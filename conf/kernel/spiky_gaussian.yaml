# exp(-r^2/bandwidth) + rho exp(-r^2/gamma)
_target_: spikecli.kernels.Gaussian
bandwidth: ${spikecli.default_bandwidth:} # median for classes and images, adaptive for files, else 1.0
scales: null # auto, or a list: each column is divided by its own
spike:
  _target_: spikecli.kernels.Gaussian
