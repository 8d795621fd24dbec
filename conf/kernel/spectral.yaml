# A kernel on the sphere, from its eigenvalues.
_target_: spikecli.kernels.Spectral
d: ${d} # The sphere's dimension. For a file, its coordinates less one.
eigenvalues: log # log for 1/(k log^exponent k), power for k^-exponent, or a list by degree
exponent: null # Of a law, and above 1; null is 2.
scales: null # auto, or a list: each column is divided by its own
