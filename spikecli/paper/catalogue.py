"""What `make paper` makes, at full size and reduced, and what `make findings` makes."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from spikecli.config.groups import options
from spikecli.core.checks import one_of
from spikecli.core.errors import InputError
from spikecli.paper import findings
from spikecli.paper.claims import Control

THEOREMS = (
    "theorem1",
    "theorem4",
    "theorem4_nngp",
    "theorem6",
    "theorem8",
    "theoremG5",
    "laplace_circle",
    "gaussian",
    "path",
    "spectrum",
)

CONTROLS = {
    "path_fits": Control(
        "path", "experiment=fit", "The interpolants that those paths end in, solved directly."
    ),
    "path_small": Control(
        "path", "n=125 n_test=500 repeats=32", "The same paths with an eighth of the points."
    ),
    "spectrum_fits": Control(
        "spectrum",
        "experiment=fit repeats=32",
        "The interpolants whose risk Proposition 5 bounds, fitted to sampled noise.",
    ),
    "spectrum_small": Control(
        "spectrum",
        "n=125 n_test=1250 repeats=8",
        "The same spectra and bound with an eighth of the training and test points.",
    ),
}

_FEW_POINTS = "n=200 n_test=1000"
_FEW_SIZES = "experiment.sizes=[32,64,128,256] repeats=4 n_test=500"
_REDUCED = {
    **dict.fromkeys(THEOREMS, _FEW_SIZES),
    "gaussian": "experiment.sizes=[25,50,100,200] repeats=4 n_test=500",
    **dict.fromkeys(["path", "path_fits"], f"{_FEW_POINTS} repeats=2"),
    "spectrum": f"{_FEW_POINTS} repeats=4",
    "spectrum_fits": _FEW_POINTS,
    **dict.fromkeys(["path_small", "spectrum_small"], "n=25 repeats=2"),
    **dict.fromkeys(["fig1", "figI1", "figI2", "figI3"], "n_test=2000"),
    "figI4": "repeats=4 n_test=500 estimator.width=2000",
    **dict.fromkeys(["figI15", "figI16"], "repeats=1 n_test=2000"),
}


@dataclass(frozen=True)
class Entry:
    """An option of the group `figure` or `preset`. Its first comment says what it shows.

    With the name of a `control`, it is that variant of the preset.
    """

    group: str
    file: Path
    reductions: tuple[str, ...] = ()
    control: str = ""

    @property
    def name(self) -> str:
        return self.control or self.file.stem

    @property
    def overrides(self) -> list[str]:
        found = shlex.split(_controls()[self.control].settings) if self.control else []
        by_key = {override.partition("=")[0]: override for override in (*found, *self.reductions)}
        return [f"{self.group}={self.file.stem}", *by_key.values()]

    @property
    def title(self) -> str:
        if self.group == "preset":
            return self.name
        return f"Figure {self.name.removeprefix('fig').replace('I', 'I.')}"

    @property
    def caption(self) -> str:
        if self.control:
            return _controls()[self.control].caption
        return self.file.read_text("utf-8").splitlines()[1].removeprefix("# ")


def entries(names: list[str], is_reduced: bool = False) -> list[Entry]:
    """The figures, presets and controls with these names or, without any, the paper's."""
    figures, presets, controls = options("figure"), options("preset"), _controls()
    del figures["none"], presets["none"]
    in_order = sorted(figures, key=lambda name: ("I" in name, int(re.sub(r"\D", "", name) or 0)))
    chosen = []
    for name in dict.fromkeys(names or [*in_order, *with_controls(THEOREMS)]):
        reductions = tuple(_REDUCED.get(name, "").split()) if is_reduced else ()
        if name in figures:
            chosen.append(Entry("figure", figures[name], reductions))
        elif name in presets:
            chosen.append(Entry("preset", presets[name], reductions))
        elif name in controls:
            chosen.append(Entry("preset", presets[controls[name].preset], reductions, name))
        else:
            known = one_of([*in_order, *presets, *controls])
            raise InputError(f"{name} is no figure or preset. Choose {known}.")
    return chosen


def with_controls(names: Iterable[str]) -> list[str]:
    """Each name, followed by those of its controls."""
    controls = _controls()
    return [
        run
        for name in names
        for run in (name, *(found for found, control in controls.items() if control.preset == name))
    ]


def finding_names() -> list[str]:
    """Every preset that is not a theorem's, with its controls."""
    return with_controls(name for name in options("preset") if name not in ("none", *THEOREMS))


def _controls() -> dict[str, Control]:
    return CONTROLS | findings.controls()
