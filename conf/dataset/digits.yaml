# The 1,797 digits of 8 x 8 pixels that come with scikit-learn.
_target_: spikecli.data.Digits
encoder: null # patches, or a Hugging Face model's name or folder; null takes the pixels
test_fraction: 0.2 # the share held out
n_train: null # the size of a random subset of the training rows; null takes all
n_test: null # the same for the test rows
