# @package _global_
# Handwritten digits with up to 70% of their training labels flipped: who memorises, and who does not.
defaults:
  - override /dataset: digits
  - override /experiment: noise_profile

repeats: 5
experiment:
  rates: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
