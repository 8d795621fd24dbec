"""Distances, neighbours, orderings and spacing, each right for 2 coordinates and for 784."""
