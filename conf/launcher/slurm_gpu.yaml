# @package _global_
# As launcher=slurm, with one GPU for each job, which device=auto uses where it pays.
defaults:
  - slurm

hydra:
  launcher:
    gres: gpu:1
    mem_gb: 32
