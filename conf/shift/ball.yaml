# Test inputs as from dataset=ball, with as many coordinates as the training inputs.
_target_: spikecli.data.Ball
