# Uniform on the corners {-1, 1}^d.
_target_: spikecli.data.Hypercube
solid: false # Draw from all of [-1, 1]^d.
