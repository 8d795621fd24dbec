"""What is measured on fitted models and on kernels: risk, spectra and rates."""
