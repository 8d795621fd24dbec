# A torch module of your own, or a built-in one, with `activation`, trained by `schedule`.
_target_: spikecli.methods.ModuleMethod
module: auto  # cnn, mlp, or a name such as my_nets.Net; auto is cnn for images, and else mlp
options: {}  # further arguments of the module, as in +estimator.options.width=64
shape: null  # that of one input, such as [1,28,28], where the data do not tell it
spike_layers: all  # the activations that keep the spike: all, or last
