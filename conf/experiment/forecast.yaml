# The excess risk against n, predicted from the spectrum with no fit. predict=true is short for it.
_target_: spikecli.experiments.forecast.ForecastExperiment
sizes: [1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12]
methods: {} # Labels, each with the overrides that make its method.
dimensions: [] # Every method is run with each of these d.
