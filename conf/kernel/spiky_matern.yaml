_target_: spikecli.kernels.Matern
bandwidth: ${spikecli.default_bandwidth:} # median for classes and images, adaptive for files, else 1.0
nu: 1.5
scales: null # auto, or a list: each column is divided by its own
spike:
  _target_: spikecli.kernels.Matern
  nu: ${..nu}
