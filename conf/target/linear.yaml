# x1
_target_: spikecli.data.Linear
