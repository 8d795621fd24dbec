"""Where data come from: domains, targets and noise, a file, or images."""

from spikecli.data.dataset import Dataset, Source
from spikecli.data.embeddings import Embedding, Patches, Pretrained, Resized, Vectors
from spikecli.data.encoders import LatLon, Standardize, fit_units
from spikecli.data.file import File
from spikecli.data.images import Digits, Images
from spikecli.data.predictor import Predictor
from spikecli.data.sample import Sample
from spikecli.data.synthetic.domains import Ball, BallToCap, Cap, Domain, Sphere
from spikecli.data.synthetic.formula import Formula
from spikecli.data.synthetic.high_dimension import Hypercube, Normal
from spikecli.data.synthetic.manifold import Manifold
from spikecli.data.synthetic.mixture import TwoGaussians
from spikecli.data.synthetic.multi_index import MultiIndex
from spikecli.data.synthetic.noise import (
    FlipNoise,
    GaussianNoise,
    HeteroscedasticNoise,
    Noise,
    StudentNoise,
)
from spikecli.data.synthetic.shifts import Stretched, Tilted
from spikecli.data.synthetic.sobolev import Sobolev
from spikecli.data.synthetic.source import Synthetic
from spikecli.data.synthetic.targets import (
    Bump,
    Linear,
    LinearMix,
    RoughMix,
    SmoothMix,
    Target,
    Zero,
)
from spikecli.data.tables.coding import Coding, Column
from spikecli.data.tasks import Classification, Regression, Task
from spikecli.data.units import Embedded, Encoder, Identity, Pixels, Units

__all__ = [
    "Ball",
    "BallToCap",
    "Bump",
    "Cap",
    "Classification",
    "Coding",
    "Column",
    "Dataset",
    "Digits",
    "Domain",
    "Embedded",
    "Embedding",
    "Encoder",
    "File",
    "FlipNoise",
    "Formula",
    "GaussianNoise",
    "HeteroscedasticNoise",
    "Hypercube",
    "Identity",
    "Images",
    "LatLon",
    "Linear",
    "LinearMix",
    "Manifold",
    "MultiIndex",
    "Noise",
    "Normal",
    "Patches",
    "Pixels",
    "Predictor",
    "Pretrained",
    "Regression",
    "Resized",
    "RoughMix",
    "Sample",
    "SmoothMix",
    "Sobolev",
    "Source",
    "Sphere",
    "Standardize",
    "Stretched",
    "StudentNoise",
    "Synthetic",
    "Target",
    "Task",
    "Tilted",
    "TwoGaussians",
    "Units",
    "Vectors",
    "Zero",
    "fit_units",
]
