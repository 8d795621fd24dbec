# The kernel matrix's eigenvalues beside the operator's, and the bound of Proposition 5.
_target_: spikecli.experiments.spectrum.SpectrumExperiment
degree: 256 # Of the operator's spectrum, at least.
