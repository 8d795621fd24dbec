"""`python -m spikecli.paper.gallery FROM TO [--findings | NAME ...]`: small images for the docs."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from spikecli.core.errors import InputError
from spikecli.paper import findings
from spikecli.paper.catalogue import Entry, entries, finding_names, with_controls

_COLOURS = 256


def shrink(folder: Path, images: Path, names: Sequence[str] = ()) -> None:
    """Write `<name>.png` with a palette, which is a third of the size and looks the same.

    The `names` are those of runs in `folder`. Without any, they are the paper's figures.
    """
    chosen = [entry for entry in entries(list(names)) if names or entry.group == "figure"]
    images.mkdir(parents=True, exist_ok=True)
    for name, plot in _pictures(folder, chosen):
        with Image.open(plot) as image:
            # Without k-means, the pale band of one curve can take the colour of another's.
            reduced = image.convert("RGB").quantize(_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1)
        reduced.save(images / f"{name}.png", optimize=True)


def _pictures(folder: Path, chosen: list[Entry]) -> Iterator[tuple[str, Path]]:
    listed = findings.pictures()
    for entry in chosen:
        plots = folder / entry.name / "plots"
        shown = {name: plot for name, (run, plot) in listed.items() if run == entry.name}
        yield from ((name, plots / f"{plot}.png") for name, plot in shown.items())
        if not (shown or entry.control or entry.name in listed):
            if len(found := list(plots.glob("*.png"))) != 1:
                raise InputError(
                    f"{plots} has {len(found)} plots. Make the run, and if it draws several, name "
                    "its picture in its topic's PICTURES."
                )
            yield entry.name, found[0]


if __name__ == "__main__":
    source, target, *given = sys.argv[1:]
    runs = finding_names() if given == ["--findings"] else with_controls(given)
    shrink(Path(source), Path(target), runs)
