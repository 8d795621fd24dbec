"""The figures of Haas et al. (2023) as experiments, and the report that tests its claims."""
