# x1 + x2^2 + sin(x3) + the product of all coordinates
_target_: spikecli.data.SmoothMix
