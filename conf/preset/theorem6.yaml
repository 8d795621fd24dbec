# @package _global_
# Theorem 6: a ridge that vanishes fast leaves Matérn regression on the sphere inconsistent.
# Its hypotheses: a Sobolev kernel, here of the order 5/2, and Var(y | x) bounded below, by 0.125.
# With another kernel or d, set theory.exponent to the new 2s/d.
defaults:
  - override /experiment: scaling
  - override /noise: heteroscedastic
  - override /kernel: matern
  - override /estimator: ridge

d: 2
rho: theory
theory:
  exponent: 2.5 # ridge/n = n^(-2s/d), with s = nu + d/2.
