"""Files, DataFrames and arrays as tables, and the one way from their cells to a model's inputs."""
