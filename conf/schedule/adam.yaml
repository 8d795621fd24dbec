# Adam, with the decays 0.9 and 0.999.
_target_: spikecli.networks.Adam
lr: auto  # a rate at which one step moves the output by about 0.1; 1e-3 at most
epochs: 2500  # passes over the training set
batch_size: 32  # points in one step
