# The mean of phi(u(x)) phi(u(z)) over random units u(x) = gain w.x + bias b.
# phi is `activation`, or ReLU if there is none.
_target_: spikecli.activations.RandomFeatures
width: 1000
gain: auto # 1 over the training inputs' root mean square length
bias: 0.0
scales: null # auto, or a list: each column is divided by its own
