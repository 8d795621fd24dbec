_target_: spikecli.data.Images
path: null # a folder of IDX files or of CIFAR-10's binary batches, or an NPZ file
test_fraction: 0.2 # the share held out, where the images have no test part
n_train: null # the size of a random subset of the training rows; null takes all
n_test: null # the same for the test rows
