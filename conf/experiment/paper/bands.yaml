_target_: spikecli.paper.circle.Bands
