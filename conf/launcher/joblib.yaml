# @package _global_
# Jobs side by side on this machine. With threads=auto they share its cores evenly.
defaults:
  - override /hydra/launcher: joblib

hydra:
  launcher:
    n_jobs: -1 # One for each core.
    batch_size: 1
