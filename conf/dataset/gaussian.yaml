# Normal in R^d. Coordinate k has the variance: variance * spectrum[k] / k^decay / ln(k+1)^log_decay
_target_: spikecli.data.Normal
variance: 1.0
spectrum: null # a list, whose last entry stands for all further coordinates
decay: 0.0
log_decay: 0.0
