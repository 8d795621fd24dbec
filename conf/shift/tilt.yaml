# The training density times 1 / (1 + exp(-strength * (x[coordinate] - threshold))).
_target_: spikecli.data.Tilted
strength: 4.0
threshold: 0.0
coordinate: 1
