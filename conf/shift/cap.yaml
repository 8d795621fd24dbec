# Test inputs as from dataset=cap, with as many coordinates as the training inputs.
_target_: spikecli.data.Cap
v: 0.0
