# Numbers: one target, or several as dataset.target=[a,b].
_target_: spikecli.data.Regression
