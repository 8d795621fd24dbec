# |x1| + x2^2 + sin(2 pi x3) + the product of all coordinates
_target_: spikecli.data.RoughMix
