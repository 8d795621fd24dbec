# The paper's network, with `activation`, trained by `schedule`.
_target_: spikecli.methods.NetworkMethod
width: auto  # units of each half in a hidden layer: 10000, or 512 when deeper
depth: 2  # layers; 2 is one hidden layer
spike_layers: all  # the hidden layers that keep the spike: all, or last
train: all  # the layers that are trained: all, or last
parametrization: ntk  # how the rates follow the width: ntk (lazy), standard, or mup (features move)
twin: true  # f is the difference of two equal halves, and starts at 0; false is a plain network
