# Classes, fitted as one-hot targets. The largest score wins.
_target_: spikecli.data.Classification
