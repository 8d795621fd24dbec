# Test inputs as from dataset=gaussian, with as many coordinates as the training inputs.
_target_: spikecli.data.Normal
variance: 1.0
spectrum: null # a list, whose last entry stands for all further coordinates
decay: 0.0
log_decay: 0.0
