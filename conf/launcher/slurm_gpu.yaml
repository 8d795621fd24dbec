# @package _global_
# As launcher=slurm, with one GPU for each job, which device=auto then uses.
defaults:
  - slurm

hydra:
  launcher:
    gres: gpu:1
    mem_gb: 32
