"""Theory: exact and predicted risks, spectra, rates, intervals and verdicts."""
