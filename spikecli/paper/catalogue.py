"""What `make paper` makes, at full size and reduced."""

import re
from dataclasses import dataclass
from pathlib import Path

from spikecli.config.groups import options
from spikecli.core.checks import one_of
from spikecli.core.errors import InputError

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

_FEW_POINTS = "n=200 n_test=1000 repeats=1"
_FEW_SIZES = "experiment.sizes=[32,64,128,256] repeats=4 n_test=500"
_REDUCED = {
    **dict.fromkeys(THEOREMS, _FEW_SIZES),
    "gaussian": "experiment.sizes=[25,50,100,200] repeats=4 n_test=500",
    "path": _FEW_POINTS,
    "spectrum": _FEW_POINTS,
    **dict.fromkeys(["fig1", "figI1", "figI2", "figI3"], "n_test=2000"),
    "figI4": "repeats=4 n_test=500 estimator.width=2000",
    **dict.fromkeys(["figI15", "figI16"], "repeats=1 n_test=2000"),
}


@dataclass(frozen=True)
class Entry:
    """An option of the group `figure` or `preset`. Its first comment says what it shows."""

    group: str
    file: Path
    reductions: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def overrides(self) -> list[str]:
        return [f"{self.group}={self.name}", *self.reductions]

    @property
    def title(self) -> str:
        if self.group == "preset":
            return self.name
        return f"Figure {self.name.removeprefix('fig').replace('I', 'I.')}"

    @property
    def caption(self) -> str:
        return self.file.read_text("utf-8").splitlines()[1].removeprefix("# ")


def entries(names: list[str], is_reduced: bool = False) -> list[Entry]:
    """The figures and presets with these names or, without any, all that make up the paper."""
    figures, presets = options("figure"), options("preset")
    del figures["none"], presets["none"]
    in_order = sorted(figures, key=lambda name: ("I" in name, int(re.sub(r"\D", "", name) or 0)))
    chosen = []
    for name in dict.fromkeys(names or [*in_order, *THEOREMS]):
        if name not in figures | presets:
            raise InputError(
                f"{name} is no figure or preset. Choose {one_of([*in_order, *presets])}."
            )
        reductions = tuple(_REDUCED.get(name, "").split()) if is_reduced else ()
        group = "figure" if name in figures else "preset"
        chosen.append(Entry(group, (figures | presets)[name], reductions))
    return chosen
