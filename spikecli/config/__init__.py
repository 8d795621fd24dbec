"""From Hydra overrides to checked settings, and from settings to parts."""
