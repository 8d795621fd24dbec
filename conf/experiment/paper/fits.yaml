_target_: spikecli.paper.circle.Fits
points: auto  # paper, drawn, or auto: the paper's 15 until the seed or the data change
