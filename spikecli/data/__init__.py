"""Where data come from: domains, targets and noise, or a file."""

from spikecli.data.dataset import Dataset, Sample, Source
from spikecli.data.domains import Ball, BallToCap, Cap, Domain, Sphere
from spikecli.data.encoders import LatLon, Standardize, fit_units
from spikecli.data.file import File
from spikecli.data.noise import GaussianNoise, HeteroscedasticNoise, Noise, StudentNoise
from spikecli.data.synthetic import Synthetic
from spikecli.data.targets import Bump, Linear, RoughMix, SmoothMix, Target, Zero
from spikecli.data.units import Encoder, Identity, Predictor, Units

__all__ = [
    "Ball",
    "BallToCap",
    "Bump",
    "Cap",
    "Dataset",
    "Domain",
    "Encoder",
    "File",
    "GaussianNoise",
    "HeteroscedasticNoise",
    "Identity",
    "LatLon",
    "Linear",
    "Noise",
    "Predictor",
    "RoughMix",
    "Sample",
    "SmoothMix",
    "Source",
    "Sphere",
    "Standardize",
    "StudentNoise",
    "Synthetic",
    "Target",
    "Units",
    "Zero",
    "fit_units",
]
