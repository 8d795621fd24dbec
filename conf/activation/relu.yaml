# max(z, 0).
_target_: spikecli.activations.ReLU
