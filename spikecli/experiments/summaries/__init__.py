"""Results in words: the longer summaries, and the names of methods."""
