# The Hermite series that `kernel` induces on the unit sphere (Theorem 11).
_target_: spikecli.activations.Hermite
limit: ${spikecli.default_limit:}  # the limit that equals the kernel: ntk or nngp, the default for random features
signs: bialternating  # or plus, alternating, random; only bialternating trains well
order: auto  # the last term of the series
