# Test inputs as from dataset=sphere, with as many coordinates as the training inputs.
_target_: spikecli.data.Sphere
