"""A laboratory for benign overfitting."""
