# A formula in x1, x2, ... and their norm r.
_target_: spikecli.data.Formula
expression: sin(3*x1)
