"""What every other package builds on: errors, checked parts, models, memory and threads."""
