"""Data that are drawn: domains, targets and noise, and the source that joins them."""
