"""A method and its data in a few words, for the terminal and the titles of plots."""

import re
from collections.abc import Iterable

from spikecli.core.parts import Part
from spikecli.data import Formula, Manifold, Synthetic
from spikecli.methods import Method

_PROPER = {name.lower(): name for name in ("Laplace", "Gaussian", "Hermite", "NTK", "NNGP")}
_PROPER |= {"relu": "ReLU", "matern": "Matérn", "method": "", "kernel": "", "activation": ""}
_RULES = {
    "Nearest": "nearest neighbour",
    "Singular": "singular kernel smoother",
    "MinNormRelu": "ReLU network of least norm",
    "NetworkLimit": "network of infinite width",
    "ModuleMethod": "torch module",
}
_SHIFTS = {
    "Cap": "the part of the sphere whose last coordinate is below {v:g}",
    "Tilted": "the training law, tilted along x{coordinate} with strength {strength:g}",
    "Stretched": "the training law, with its variances times {factors}",
}


def title_of(methods: Iterable[Method]) -> str:
    """What these methods are or, if they differ, the model that they share, if they share one.

    Example:
        >>> from spikecli.kernels import Laplace
        >>> from spikecli.methods import KernelMethod, Nearest
        >>> spiky, plain = KernelMethod(Laplace(), spike=Laplace()), KernelMethod(Laplace())
        >>> title_of([spiky]), title_of([spiky, plain]), title_of([spiky, Nearest()])
        ('Laplace kernel with a spike', 'Laplace kernel', '')
    """
    models, details = map(set, zip(*map(_described, methods), strict=True))
    title = "" if len(models) > 1 else min(models) + min(details) * (len(details) == 1)
    return title[:1].upper() + title[1:]


def data_in_words(source: Synthetic | None) -> str:
    """Sentences on a formula, a rotation and a shift, none of which a result's numbers show."""
    if source is None:
        return ""
    said, tested = [], source.tested
    if isinstance(source.target, Formula):
        said.append(f"The true function is {source.target.expression}.")
    if isinstance(source.domain, Manifold):
        said.append(f"The inputs are embedded in {source.domain.ambient:,} coordinates.")
    if source.is_shifted:
        tested = tested.domain if isinstance(tested, Manifold) else tested
        law = _SHIFTS.get(type(tested).__name__, f"another law ({name_of(tested)})")
        said.append(f"The test inputs are from {law.format_map(tested.arguments())}.")
    return " ".join(said)


def _described(method: Method) -> tuple[str, str]:
    """The model, and how it is fitted."""
    parts = method.arguments()
    if inner := [part for part in parts.values() if isinstance(part, Method)]:
        model, details = _described(inner[0])
        if "interpolant" in parts:  # It only lends its kernel. Others are watched or measured.
            details = f"{details.partition(',')[0]}, {name_of(method)}"
        return model, details
    if "smooth" not in parts:
        name = _RULES.get(type(method).__name__) or name_of(method)
        return f"{name_of(parts['activation'])} {name}" if parts.get("activation") else name, ""
    has_spike = parts.get("spike") is not None and parts.get("rho") != 0
    details = " with a spike" if has_spike else ""
    estimator = name_of(parts["estimator"]) if "estimator" in parts else name_of(method)
    if estimator in ("ridge", "ridgeless"):
        has_ridge = parts["rho"] != 0 if parts["rho_is_ridge"] else parts["estimator"].ridge
        estimator = "ridge regression" if has_ridge else "" if has_spike else "no ridge or spike"
    return f"{name_of(parts['smooth'])} kernel", details + f", {estimator}" * bool(estimator)


def name_of(part: Part) -> str:
    """Its class in words: `SpikyReLU` is "spiky ReLU"."""
    name = type(part).__name__.replace("ReLU", "Relu")
    words = (word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^A-Z_]+", name))
    return " ".join(filter(None, (_PROPER.get(word, word) for word in words)))
