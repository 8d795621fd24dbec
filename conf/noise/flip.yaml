# Moves a share of the training labels to another class. Test labels stay as they are.
_target_: spikecli.data.FlipNoise
rate: 0.2
