import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import torch

import spikecli
from spikecli import data
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data.synthetic.assumptions import domain_faults, noise_faults

UNSEEDED = np.random.default_rng(0)


@dataclass(frozen=True)
class OwnStandard(data.Noise):
    draw: Any = None

    def standard(self, m, rng):
        return self.draw(m, rng)


@dataclass(frozen=True)
class OwnSample(data.Noise):
    """`change` takes the inputs and valid noise."""

    change: Any = None

    def sample(self, x, rng):
        return self.change(x, super().sample(x, rng))


@dataclass(frozen=True)
class OwnVariance(data.Noise):
    at: Any = None

    def variance_at(self, x):
        return self.at(x)


@dataclass(frozen=True)
class OwnTarget(data.Target):
    function: Any

    def __call__(self, x):
        return self.function(x)


@dataclass(frozen=True)
class OwnDomain(data.Ball):
    draw: Any = None

    def sample(self, n, rng):
        return torch.from_numpy(self.draw(n, rng))


@dataclass(frozen=True)
class Shifted(data.Noise):
    def standard(self, m, rng):
        return rng.exponential(size=m)


@dataclass(frozen=True)
class Unscaled(data.Noise):
    def standard(self, m, rng):
        return rng.uniform(-1, 1, m)


def source(part, task=None):
    parts = {"domain": data.Sphere(2), "target": data.Linear(), "noise": data.GaussianNoise()}
    parts |= {name: part for name in parts if isinstance(part, getattr(data, name.title()))}
    return data.Synthetic(**parts, n=5, n_test=5, task=task or data.Regression())


def standard(draw):
    return OwnStandard(draw=draw)


def pareto(m, rng, a=2.1):
    return (rng.pareto(a, m) - 1 / (a - 1)) * (a - 1) * math.sqrt((a - 2) / a)


def outliers(m, rng, p=1e-4):
    return ((rng.random(m) < p) - p) / math.sqrt(p * (1 - p))


@pytest.mark.parametrize(
    "part",
    [
        standard(lambda m, rng: rng.choice([-1, 1], m)),
        standard(lambda m, rng: rng.uniform(-1.73, 1.73, m)),
        standard(lambda m, rng: rng.exponential(size=m) - 1),
        standard(lambda m, rng: rng.standard_t(2.01, m) * math.sqrt(0.01 / 2.01)),
        standard(lambda m, rng: rng.standard_t(3, m) / math.sqrt(3)),
        standard(lambda m, rng: (rng.lognormal(0, 2, m) / math.e**2 - 1) / math.expm1(4) ** 0.5),
        standard(pareto),
        standard(outliers),
        OwnVariance(at=lambda x: x[:, 0].clamp(min=0)),
        OwnVariance(at=lambda x: 0 * x[:, 0]),
        OwnSample(change=lambda x, noise: -noise),
        OwnTarget(lambda x: (x.float() @ torch.ones(3, 50)).tanh().mean(dim=1)),
        OwnTarget(lambda x: x[:, 0] > 0),
        OwnDomain(2, lambda n, rng: rng.standard_cauchy((n, 2))),
        OwnDomain(2, lambda n, rng: rng.integers(0, [1, 2], (n, 2)).astype(float)),
    ],
)
def test_a_valid_part_raises_no_doubt(part):
    assert source(part).doubts == []


def test_the_built_in_parts_would_pass():
    x = data.Sphere(2).sample(512, np.random.default_rng(0))
    for noise in (data.GaussianNoise(), data.HeteroscedasticNoise(), data.StudentNoise(df=2.2)):
        assert [*noise_faults(noise, x), *noise_faults(noise, x, x[:, 0])] == []
    for domain in (data.Sphere(1), data.Ball(3), data.Cap(2, project=True)):
        assert [*domain_faults(domain)] == []


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (Shifted(), "Shifted has a mean of 1 stated"),
        (standard(lambda m, rng: rng.normal(0.03, 1, m)), "has a mean of 0.0"),
        (standard(lambda m, rng: pareto(m, rng) + 0.1), "has a mean"),
        (standard(lambda m, rng: np.ones(m)), "has a mean of 1 "),
        (OwnSample(change=lambda x, noise: noise + 0.05 * x[:, 1]), "on a part of the domain"),
        (standard(lambda m, rng: rng.normal(size=(m, 1))), r"the shape \(m,\)"),
        (standard(lambda m, rng: np.full(m, np.nan)), "one finite number"),
        (OwnVariance(at=lambda x: x[:, 0]), "negative"),
        (OwnVariance(at=lambda x: 0.25), "one finite number for each row"),
        (OwnTarget(lambda x: x[:, 0] + 0.01 * torch.randn(len(x))), "other values each time"),
        (OwnTarget(lambda x: x[:, 0] / x[:, 0].std()), "depends on the other rows"),
        (OwnTarget(lambda x: x.mul_(2)[:, 0]), "changes the inputs"),
        (OwnTarget(lambda x: x.numpy()[:, 0]), "as a tensor"),
        (OwnDomain(2, lambda n, rng: rng.random(n)), "n rows of finite numbers"),
    ],
)
def test_what_makes_every_risk_wrong_is_refused(part, words):
    with pytest.raises(InputError, match=words):
        source(part).load(Draw())


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (Unscaled(), "0.33 times the variance"),
        (standard(lambda m, rng: rng.normal(0, 1.05, m)), "1.1 times the variance"),
        (standard(lambda m, rng: rng.standard_t(3, m)), "times the variance"),
        (OwnSample(change=lambda x, noise: noise * (1 + x[:, 0]).sqrt()), "on a part of"),
        (OwnSample(change=lambda x, noise: (noise + noise.roll(1)) / 2**0.5), "correlated"),
        (OwnSample(change=lambda x, noise: (noise + noise[0]) / 2**0.5), "correlated"),
        (OwnSample(change=lambda x, noise: x @ noise[:3]), "correlated"),
        (standard(lambda m, rng: UNSEEDED.normal(size=m)), "does not draw from the rng"),
        (standard(lambda m, rng: np.random.default_rng(0).normal(size=m)), "repeats itself"),
        (OwnDomain(2, lambda n, rng: UNSEEDED.random((n, 2))), "does not draw from the rng"),
        (OwnDomain(1, lambda n, rng: np.linspace(0, 1, n)[:, None]), "the same inputs"),
        (OwnDomain(1, lambda n, rng: np.sort(rng.random((n, 1)), axis=0)), "sorted"),
        (OwnDomain(3, lambda n, rng: rng.random((n, 2))), "only 2 coordinates"),
    ],
)
def test_what_spoils_only_the_analysis_gets_a_warning(part, words):
    with pytest.warns(SpikeWarning) as caught:
        source(part).load(Draw())
    assert any(words in str(warning.message) for warning in caught)


def test_classes_need_the_law_of_the_noise_and_not_its_moments():
    assert source(Shifted(), data.Classification()).doubts == []
    [doubt] = source(OwnSample(change=lambda x, noise: 2 * noise), data.Classification()).doubts
    assert "chance_positive" in doubt


@pytest.mark.slow
def test_scaling_gives_no_verdict_on_a_faulty_noise(tmp_path):
    (tmp_path / "noise").mkdir()
    (tmp_path / "own_noises.py").write_text(
        "from spikecli.data import Noise\n"
        "class Shifted(Noise):\n"
        "    def standard(self, m, rng): return rng.normal(1, 1, m)\n"
        "class Unscaled(Noise):\n"
        "    def standard(self, m, rng): return rng.uniform(-1, 1, m)\n"
    )
    for name in ("Shifted", "Unscaled"):
        (tmp_path / f"noise/{name.lower()}.yaml").write_text(f"_target_: own_noises.{name}\n")
    job = ("experiment=scaling", "experiment.sizes=[16,32,64]", "estimator=nearest", "n_test=50")
    with pytest.raises(InputError, match="has a mean of 1 "):
        spikecli.run(*job, "noise=shifted", config_dirs=[tmp_path])
    with pytest.warns(SpikeWarning, match="0.33 times the variance"):
        metrics = spikecli.run(*job, "noise=unscaled", config_dirs=[tmp_path]).metrics
    assert (metrics["verdict"], metrics["variance"]) == ("undecided", None)
    assert "0.33 times the variance" in metrics["evidence"]
