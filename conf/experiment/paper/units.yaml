_target_: spikecli.paper.circle.HiddenUnits
points: auto  # paper, drawn, or auto: the paper's 15 until the seed or the data change
units: 12
