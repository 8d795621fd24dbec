"""What the training data decide: the ridge, the bandwidths and the columns' scales."""
