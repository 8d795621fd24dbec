"""Solves and predictions in ball arithmetic, with a proof of their accuracy."""
