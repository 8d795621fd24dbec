# h1_risk: the mean square of f - f* and of its gradient, with the spikes integrated.
_target_: spikecli.study.H1Risk
