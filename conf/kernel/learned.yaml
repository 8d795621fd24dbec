# radial terms and a linear one, learned from the training rows, + rho exp(-r/gamma)
_target_: ${spikecli.learned_or_laplace:}
bandwidth: null # where this kernel is the default, either key makes it spiky_laplace
scales: null
spike:
  _target_: spikecli.kernels.Laplace
