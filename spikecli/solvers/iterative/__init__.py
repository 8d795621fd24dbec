"""Conjugate gradients, and their preconditioners."""
