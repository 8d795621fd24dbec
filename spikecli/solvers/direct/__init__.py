"""Factors that hold a whole matrix: Cholesky's, the spectrum, and the features' singular values."""
