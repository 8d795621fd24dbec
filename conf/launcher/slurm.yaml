# @package _global_
# One Slurm array, with a task for each job. Add hydra.launcher.partition=... as needed.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    cpus_per_task: 4
    mem_gb: 16
    timeout_min: 240
    array_parallelism: 64
