# Repeats the run `source` from its saved settings.
_target_: spikecli.experiments.rerun.RerunExperiment
