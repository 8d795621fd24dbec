"""The other risks, against quadrature on grids that know where the spikes are."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special
from sklearn.metrics import roc_auc_score

import spikecli
from spikecli.activations import SpikyReLU
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.model import Model, Split
from spikecli.data import (
    Ball,
    Cap,
    Classification,
    Dataset,
    Domain,
    FlipNoise,
    Formula,
    GaussianNoise,
    Hypercube,
    Linear,
    Manifold,
    Normal,
    Predictor,
    Sample,
    Sobolev,
    Source,
    Sphere,
    Stretched,
    Synthetic,
    Tilted,
    Units,
    Zero,
)
from spikecli.experiments.scaling import ScalingExperiment
from spikecli.kernels import Dirac, Gaussian, Laplace, Matern, Multiscale, Spike
from spikecli.methods import Fit, KernelMethod, Method, Nearest, NetworkLimit, Singular
from spikecli.solvers import KernelMachine
from spikecli.study import H1Risk, LpRisk, Membership, Study, SupRisk
from spikecli.study.curves import trend


def measured(domain, method, *measures, target=None, n=12, n_test=8000, **options):
    source = Synthetic(domain, target or Linear(), GaussianNoise(), n, n_test, **options)
    ((_, trial),) = Study.of(source, {"fit": method}, measures=measures).trials()
    return trial


def assert_near(trial, name, expected):
    """Within four standard errors, which must be small enough for that to mean something."""
    value, error = trial.metrics[name], trial.metrics[f"{name}_se"]
    assert error < 0.08 * expected
    assert value == pytest.approx(expected, abs=4 * error + 0.005 * expected, rel=0)


def spiky(spike, gamma):
    return KernelMethod(Laplace(), spike=spike, rho=1.0, gamma=gamma)


@dataclass(frozen=True)
class Spikes(Method):
    """Σ yᵢ·exp(−‖x − xᵢ‖/γ) and nothing else, whose norms have closed forms."""

    gamma: float

    def fit(self, data):
        machine = KernelMachine(Spike(Laplace(self.gamma)), data.x_train, data.y_train)
        return Fit(Predictor(machine, data.units), data.train.y, 0.0)


def laplace_volume(d, gamma):
    """∫ exp(−‖x‖/γ) dx over R^d."""
    return 2 * math.pi ** (d / 2) / math.gamma(d / 2) * math.gamma(d) * gamma**d


def on_circle(trial):
    """The errors of both parts on a grid of angles that is geometric around each training point."""
    x = trial.data.x_train.numpy()
    offsets = np.geomspace(1e-11, 1, 1500)
    around = np.arctan2(x[:, 1], x[:, 0])[:, None] + np.r_[-offsets, 0, offsets]
    angles = np.unique(np.r_[around.ravel() % math.tau, np.linspace(0, math.tau, 20_001)])
    parts = trial.fit.model.split(np.column_stack([np.cos(angles), np.sin(angles)]))
    errors = {"": parts.whole, "signal_": parts.signal}
    return angles, {part: values.numpy() - np.cos(angles) for part, values in errors.items()}


ON_THE_CIRCLE = {
    "laplace": spiky(Laplace(), 1e-7),
    "gaussian": spiky(Gaussian(), 1e-12),
    "matern": spiky(Matern(nu=2.5), 1e-5),
    "wide": spiky(Laplace(), 0.1),
    "plain": KernelMethod(Laplace()),
    "singular": Singular(),
    "limit": NetworkLimit(SpikyReLU(rho=1.0, gamma=1e-8)),
}


def quick_first(names):
    return [
        pytest.param(name, marks=[pytest.mark.slow] * (at > 0)) for at, name in enumerate(names)
    ]


@pytest.mark.parametrize("name", quick_first(ON_THE_CIRCLE))
def test_risks_on_the_circle_match_a_fine_grid(name):
    trial = measured(Sphere(1), ON_THE_CIRCLE[name], *map(LpRisk, (1.5, 30)), SupRisk(), H1Risk())
    angles, errors = on_circle(trial)
    for part, e in errors.items():
        mean = lambda p, e=e: np.trapezoid(abs(e) ** p, angles) / math.tau  # noqa: E731
        assert_near(trial, f"{part}l1.5_risk", mean(1.5))
        assert_near(trial, f"{part}l30_risk", mean(30))
        slopes = (np.diff(e) ** 2 / np.diff(angles)).sum() / math.tau
        assert_near(trial, f"{part}h1_risk", mean(2) + slopes)
        assert trial.metrics[f"{part}sup_risk"] == pytest.approx(abs(e).max(), rel=1e-3, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize("d", [2, 3])
def test_h1_of_an_interpolant_matches_product_rules(d):
    """The signal by Gauss's rule on the cube, and each spike by it in the radius."""
    gamma = {2: 1e-6, 3: 2e-3}[d]
    method = KernelMethod(Gaussian(), spike=Laplace(), rho=1.0, gamma=gamma)
    trial = measured(Hypercube(d, solid=True), method, H1Risk(), SupRisk(), n=40)
    machine = trial.fit.model.model
    nodes, weights = map(torch.from_numpy, np.polynomial.legendre.leggauss(24))
    x = torch.cartesian_prod(*[nodes] * d).requires_grad_()
    e = (-(x[:, None] - machine.centres).square().sum(2)).exp() @ machine.coefficients - x[:, 0]
    squares = e.square() + torch.autograd.grad(e.sum(), x)[0].square().sum(dim=1)
    signal = float(torch.cartesian_prod(*[weights / 2] * d).prod(dim=1) @ squares.detach())
    _, shares = special.roots_genlaguerre(8, d - 1)
    area = {2: 2 * math.pi, 3: 4 * math.pi}[d]
    one = area * (gamma / 2) ** d * shares.sum() / gamma**2 / 2**d
    spikes = float(machine.coefficients.square().sum()) * one
    assert_near(trial, "signal_h1_risk", signal)
    assert_near(trial, "h1_risk", signal + spikes)
    difference = trial.metrics["h1_risk"] - trial.metrics["signal_h1_risk"]
    assert difference == pytest.approx(spikes, rel=0.15, abs=0)
    assert trial.metrics["sup_risk"] >= (trial.data.train.y - trial.data.train.truth).abs().max()


def normal(x, variances):
    variances = torch.as_tensor(variances, dtype=torch.float64).expand(x.shape[1])
    return torch.distributions.Normal(0, variances.sqrt()).log_prob(x).sum(dim=1).exp()


def across(x, manifold):
    return (x - x @ manifold.basis @ manifold.basis.T).norm(dim=1, keepdim=True)


def length_element(manifold, x):
    u, h = x @ manifold.basis, 1e-6
    return (manifold.embed(u + h) - manifold.embed(u - h)).norm(dim=1) / (2 * h)


BENT, NOISY = Manifold(Ball(1), 5, curvature=1.0), Manifold(Sphere(1), 3, ambient_noise=0.01)
# The training domain, the test domain, its dimension, and its density at the training points.
DOMAINS = {
    "ball": (Ball(2), None, 2, lambda x: 1 / math.pi),
    "sphere 2": (Sphere(2), None, 2, lambda x: 1 / (4 * math.pi)),
    "sphere 3": (Sphere(3), None, 3, lambda x: 1 / (2 * math.pi**2)),
    "cube 10": (Hypercube(10, solid=True), None, 10, lambda x: 2.0**-10),
    "cap": (Cap(2, v=0.5, project=True), None, 2, lambda x: 1 / (3 * math.pi)),
    "normal": (Normal(3, spectrum=(4, 1, 0.01)), None, 3, lambda x: normal(x, [4, 1, 0.01])),
    "flat normal": (Normal(3, spectrum=(1, 1e-22)), None, 1, lambda x: normal(x[:, :1], 1)),
    "to a cap": (Sphere(2), Cap(2), 2, lambda x: (x[:, 2] < 0) / (2 * math.pi)),
    "tilted": (Ball(1), Tilted(Ball(1)), 1, lambda x: (4 * x[:, 0]).sigmoid()),
    "wider": (Normal(2), Stretched(Normal(2), 4.0), 2, lambda x: normal(x, 4)),
    "rotated": (Manifold(Sphere(2), 20), None, 2, lambda x: 1 / (4 * math.pi)),
    "bent": (BENT, None, 1, lambda x: 0.5 / length_element(BENT, x)),
    "noisy": (NOISY, None, 2, lambda x: normal(across(x, NOISY), 1e-4) / math.tau),
}


@pytest.mark.parametrize("name", quick_first(DOMAINS))
def test_thin_spikes_have_their_closed_norms_on_every_domain(name):
    (domain, tested, d, density), gamma = DOMAINS[name], 1e-6
    measures = LpRisk(1), LpRisk(4), H1Risk()
    trial = measured(domain, Spikes(gamma), *measures, target=Zero(), test_domain=tested)
    y, q = trial.data.y_train.abs(), density(trial.data.x_train)
    assert trial.metrics["excess_risk"] < 1e-3 * float((q * y**2).sum()) * gamma**d
    for p in (1, 4):
        assert_near(trial, f"l{p}_risk", float((q * y**p).sum()) * laplace_volume(d, gamma / p))
    assert_near(trial, "h1_risk", float((q * y**2).sum()) * laplace_volume(d, gamma / 2) / gamma**2)


@pytest.mark.slow
def test_gradient_on_an_ellipse():
    """With no fit, e = −x₁ = −2·cos t, and a step dt has the length √(4 sin² t + cos² t)."""
    trial = measured(Sphere(1), Spikes(1e-3), H1Risk(), test_domain=Stretched(Sphere(1), (4, 1)))
    t = np.linspace(0, math.tau, 1000, endpoint=False)
    slopes = 4 * np.sin(t) ** 2 / (4 * np.sin(t) ** 2 + np.cos(t) ** 2)
    assert_near(trial, "signal_h1_risk", 2 + slopes.mean())


@pytest.mark.slow
def test_gradient_on_a_bent_square_is_the_surface_s():
    """For e = −u₁, ‖∇e‖² is the first entry of the metric's inverse."""
    bent = Manifold(Hypercube(2, solid=True), 4, curvature=1.0)
    trial = measured(bent, Spikes(1e-3), H1Risk())
    u = torch.cartesian_prod(*[torch.linspace(-0.99, 0.99, 100, dtype=torch.float64)] * 2)
    steps = 1e-6 * torch.eye(2, dtype=torch.float64)
    jacobian = torch.stack([bent.embed(u + h) - bent.embed(u - h) for h in steps], dim=1) / 2e-6
    assert_near(
        trial, "signal_h1_risk", 1 / 3 + float((jacobian @ jacobian.mT).inverse()[:, 0, 0].mean())
    )


@pytest.mark.slow
def test_high_power_reaches_the_tail_of_a_normal_law():
    trial = measured(Normal(2), Spikes(1e-3), LpRisk(24))
    assert_near(trial, "signal_l24_risk", special.factorial2(23))


@pytest.mark.slow
def test_supremum_is_found_in_a_corner_that_no_sample_nears():
    class Sum(Linear):
        def __call__(self, x):
            return x.sum(dim=1)

    for domain in (cube := Hypercube(12, solid=True), Manifold(cube, 30, curvature=1.0)):
        trial = measured(domain, Spikes(1e-3), SupRisk(), target=Sum(), n_test=10)
        assert trial.metrics["signal_sup_risk"] == pytest.approx(12)


@pytest.mark.parametrize("d", [2, pytest.param(6, marks=pytest.mark.slow)])
def test_corners_are_summed_with_their_spikes(d):
    method = KernelMethod(Laplace(4.0), spike=Dirac(), rho=1.0)
    trial = measured(Hypercube(d), method, LpRisk(3), SupRisk())
    corners = torch.cartesian_prod(*[torch.tensor([-1.0, 1.0], dtype=torch.float64)] * d)
    errors = (trial.fit.model.predict(corners) - corners[:, 0]).abs()
    assert_near(trial, "l3_risk", float(errors.pow(3).mean()))
    assert trial.metrics["sup_risk"] == pytest.approx(float(errors.max()))


@pytest.mark.slow
def test_dirac_spike_counts_for_the_supremum_alone():
    trial = measured(Sphere(3), spiky(Dirac(), "auto"), LpRisk(40), SupRisk(), H1Risk(), n=200)
    found, train = trial.metrics, trial.data.train
    assert found["l40_risk"] == pytest.approx(found["signal_l40_risk"], rel=1e-6, abs=0)
    assert found["h1_risk"] == pytest.approx(found["signal_h1_risk"])
    assert found["sup_risk"] == pytest.approx(float((train.y - train.truth).abs().max()))


@dataclass(frozen=True)
class Wave(Model, Method):
    """A spike as a network has one: sin(ωx₁)/ω, which is tiny and has a slope of order 1."""

    def split(self, x):
        return Split(0 * x[:, 0], (1e6 * x[:, 0]).sin() / 1e6)

    def fit(self, data):
        return Fit(Predictor(self, data.units), data.train.y, 0.0)


@pytest.mark.slow
def test_faint_wave_counts_with_its_slope():
    """The signal's error −x₁ has 1/4 + 1, and the wave's slope adds 1/2."""
    assert_near(measured(Ball(2), Wave(), H1Risk()), "h1_risk", 1.75)


NOT_IN_H1 = {
    "nearest": (Sphere(2), Nearest(), None),
    "nearest on the circle": (Sphere(1), Nearest(), None),
    "dirac": (Sphere(1), spiky(Dirac(), "auto"), None),
    "beyond float64": (Sphere(2), spiky(Laplace(), 1e-20), None),
    "multiscale": (Sphere(1), KernelMethod(Multiscale()), None),
    "cusp": (Ball(1), Singular(0.3), None),
    "root beside large spikes": (Ball(1), spiky(Laplace(), 1e-8), Formula("sqrt(abs(x1))")),
    "rough target": (Ball(2), spiky(Laplace(), 0.1), Sobolev(1.0)),
}


@pytest.mark.parametrize("name", quick_first(NOT_IN_H1))
def test_h1_is_left_empty_where_it_cannot_be_right(name):
    domain, method, target = NOT_IN_H1[name]
    with pytest.warns(SpikeWarning, match="h1_risk is left empty"):
        trial = measured(domain, method, H1Risk(), target=target, n_test=10)
    assert trial.metrics["h1_risk"] is None


@pytest.mark.slow
def test_a_lone_jump_is_found_among_dense_training_points():
    with pytest.warns(SpikeWarning, match="the target jumps"):
        measured(Ball(1), Spikes(1e-9), H1Risk(), target=Formula("sign(x1)"), n=5000, n_test=10)


@pytest.mark.slow
def test_a_rough_target_that_can_be_resolved_has_its_true_norm():
    """The waves of `Sobolev` end at the frequency 1e9, which steps on a line can reach."""
    amplitudes, frequencies, _, _ = Sobolev(1.0).waves(1)
    trial = measured(Ball(1), Spikes(1e-8), H1Risk(), target=Sobolev(1.0), n=200)
    slopes = ((amplitudes * frequencies) ** 2).sum() / 2
    assert trial.metrics["signal_h1_risk"] == pytest.approx(slopes + 1, rel=0.1, abs=0)


class Cube(Domain):
    centre = torch.zeros(1, dtype=torch.float64)

    def sample(self, n, rng):
        return torch.from_numpy(rng.uniform(-1, 1, (n, 1)))


@pytest.mark.parametrize(
    ("domain", "measure", "options", "words"),
    [
        (Normal(2), SupRisk(), {}, "bounded domain"),
        (NOISY, SupRisk(), {}, "bounded domain"),
        (Hypercube(3), H1Risk(), {}, "needs a gradient"),
        (Cube(), LpRisk(1), {}, "log_density"),
        (Ball(1), LpRisk(1), {"task": Classification()}, "task=regress"),
    ],
)
def test_refusals(domain, measure, options, words):
    with pytest.raises(InputError, match=words):
        measured(domain, Nearest(), measure, n_test=10, **options)


@dataclass(frozen=True)
class Line(Source):
    n: int = 30

    def load(self, draw):
        def rows(count, role):
            x = torch.from_numpy(draw.rng(role).random((count, 1)))
            noise = torch.from_numpy(draw.rng(f"{role} noise").normal(size=count))
            return Sample(x, x[:, 0] + noise, x[:, 0])

        return Dataset(rows(self.n, "train"), rows(200, "test"), Units(("x",)), draw)


def test_membership_is_the_auc_of_the_losses():
    study = Study.of(Line(), {"fit": spiky(Laplace(), "auto")}, measures=[Membership()])
    ((_, trial),) = study.trials()
    train, test = trial.data.train, trial.data.test
    signal = trial.fit.model.split(torch.cat([train.inputs, test.inputs])).signal
    losses = (signal - torch.cat([train.y, test.y])).square()
    expected = roc_auc_score([0] * len(train) + [1] * len(test), losses)
    assert trial.metrics["signal_membership_auc"] == pytest.approx(expected)
    assert trial.metrics["membership_auc"] == 1


@pytest.mark.slow
def test_membership_sees_neither_a_shift_nor_flips():
    """A fit that ignores its rows gives ½, with a standard error of 0.01."""
    shifted = measured(Normal(1), Spikes(1e-9), Membership(), n=1000, test_domain=Normal(1, 100.0))
    assert shifted.metrics["signal_membership_auc"] == pytest.approx(0.5, abs=0.04)
    source = Synthetic(Sphere(1), Linear(), FlipNoise(0.3), 1000, task=Classification())
    method = KernelMethod(Gaussian(), spike=Dirac(), rho=10.0)
    row = Study.of(source, {"fit": method}, measures=[Membership()]).run().rows[0]
    assert row["signal_membership_auc"] == pytest.approx(0.5, abs=0.04)


def test_scaling_draws_a_source_of_the_user_s_at_each_size():
    study = Study.of(Line(), {"fit": Nearest()}, repeats=2)
    result = ScalingExperiment(sizes=(20, 40, 80)).run(study)
    assert result.metrics["measure"] == "excess_risk"
    assert result.tables["curves"]["n"].tolist() == [20, 40, 80]


def verdict_on(measure, columns):
    """Of an interpolant whose `columns` are functions of n, with 1% of noise on each fit."""
    rng, usual = np.random.default_rng(0), {"train_mse": 0.0, "train_noise": 0.25, "rho": 1.0}
    rows = [
        {name: law(n) and law(n) * factor for name, law in columns.items()}
        | usual
        | {"n": n, "repeat": repeat, "excess_risk": 1 / n}
        for n in (64, 128, 256, 512, 1024, 2048, 4096)
        for repeat, factor in enumerate(rng.normal(1, 0.01, 8))
    ]
    found, _ = trend(pd.DataFrame(rows), measure)
    return found["verdict"], found["evidence"]


def test_a_supremum_is_never_tempered():
    assert verdict_on("l1_risk", {"l1_risk": lambda n: 2.0})[0] == "tempered"
    assert verdict_on("sup_risk", {"sup_risk": lambda n: 2.0})[0] == "undecided"


@pytest.mark.parametrize(("power", "verdict"), [(-0.3, "benign"), (0.3, "undecided")])
def test_h1_is_benign_only_if_the_spikes_share_falls(power, verdict):
    columns = {"h1_risk": lambda n: n**-0.5 + 1e-6 * n**power, "signal_h1_risk": lambda n: n**-0.5}
    assert verdict_on("h1_risk", columns)[0] == verdict


def test_an_empty_risk_stops_the_verdict():
    verdict, evidence = verdict_on("h1_risk", {"h1_risk": lambda n: 1 / n if n < 4096 else None})
    assert verdict == "undecided"
    assert "empty for some fits from n = 4,096" in evidence


@pytest.mark.slow
def test_any_power_by_name_and_the_truth_column():
    run = spikecli.run("n=20", "n_test=50", "rho=1", "measures=[l1.5,l2]", "plots=false")
    assert 0 < run.metrics["l2_risk"] < run.metrics["l1.5_risk"]
    table = run.tables["predictions"]
    assert table["truth"].equals(table["x1"])


@pytest.mark.slow
def test_scaling_adds_the_measure_that_it_judges():
    common = [
        "experiment=scaling",
        "experiment.sizes=[16,32,64]",
        "repeats=2",
        "n_test=10",
        "plots=false",
    ]
    run = spikecli.run(*common, "rho=1", "experiment.measure=signal_l1.5_risk")
    assert run.metrics["risk"] == pytest.approx(run.metrics["signal_l1.5_risk"])
    assert run.metrics["l1.5_risk"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "experiment", [["compare", "n=20"], ["scaling", "experiment.sizes=[9,20]"]]
)
def test_an_empty_risk_does_not_end_a_run(experiment):
    name, size = experiment
    common = ["repeats=2", "n_test=10", "experiment.measure=h1_risk"]
    methods = "+experiment.methods.near='estimator=nearest'"
    with pytest.warns(SpikeWarning, match="left empty for near"):
        run = spikecli.run(f"experiment={name}", size, *common, methods)
    assert run.metrics["near.h1_risk"] is None


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["measures=[l0]"], "positive"),
        (["measures=[l100]"], "at most 64"),
        (["measures=[lp]"], "l<p>"),
        (["measures=[h1]", "dataset=digits", "task=regress"], "synthetic"),
    ],
)
def test_bad_measures_are_refused(overrides, words):
    with pytest.raises(InputError, match=words):
        spikecli.run(*overrides)
