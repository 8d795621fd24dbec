"""One file for each experiment: it builds the parts, and returns tables and metrics."""
