_target_: spikecli.experiments.fit.FitExperiment
