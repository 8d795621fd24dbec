# Test inputs as from dataset=hypercube, with as many coordinates as the training inputs.
_target_: spikecli.data.Hypercube
solid: false # Draw from all of [-1, 1]^d.
