# On one input: the interpolating two-layer ReLU network of least norm, with a free linear term.
_target_: spikecli.methods.MinNormRelu
