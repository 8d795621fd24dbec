# Uniform on the part of S^d whose last coordinate is below v.
_target_: spikecli.data.Cap
v: 0.0
project: false # Give the inputs as points of the unit ball (Lemma E.1).
