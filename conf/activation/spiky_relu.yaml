# ReLU plus the sine of a Gaussian spike with height rho and bandwidth gamma.
_target_: spikecli.activations.SpikyReLU
limit: ${spikecli.default_limit:}  # the kernel that gets the spike: ntk or nngp, the default for random features
