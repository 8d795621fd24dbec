# ReLU plus the sine of a Gaussian spike with height rho and bandwidth gamma.
_target_: spikecli.activations.SpikyReLU
limit: ntk  # the kernel that gets the spike: ntk, or nngp
