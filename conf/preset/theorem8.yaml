# @package _global_
# Theorem 8: the spiky-smooth interpolant is consistent, under heavy-tailed noise too.
# Its hypotheses: a ridge as below, gamma=theory, and labels with a finite mean square.
defaults:
  - override /experiment: scaling
  - override /noise: student_t

d: 2
rho: theory
gamma: theory
theory:
  exponent: 0.2 # rho/n tends to 0, and n·(rho/n)^4 to infinity.
  constant: 0.1 # Any will do. This puts rho/n below the target's eigenvalue at these sizes.
