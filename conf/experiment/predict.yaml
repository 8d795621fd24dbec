# Applies the model of the run `source` to the file dataset.path.
_target_: spikecli.experiments.predict.PredictExperiment
