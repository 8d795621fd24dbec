"""`python -m spikecli.paper.gallery FROM TO (--findings | NAME ...)`: small images for the docs."""

import sys
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from spikecli.core.errors import InputError
from spikecli.paper import findings
from spikecli.paper.catalogue import entries, finding_names

_COLOURS = 256


def shrink(folder: Path, images: Path, names: Sequence[str]) -> None:
    """Write `<name>.png` with a palette, which is a third of the size and looks the same.

    The `names` are those of runs in `folder`. A control has no picture.
    """
    images.mkdir(parents=True, exist_ok=True)
    for name in (entry.name for entry in entries(list(names)) if not entry.control):
        with Image.open(_picture(folder / name)) as image:
            # Without k-means, the pale band of one curve can take the colour of another's.
            reduced = image.convert("RGB").quantize(_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1)
        reduced.save(images / f"{name}.png", optimize=True)


def _picture(run: Path) -> Path:
    found = list(run.glob(f"plots/{findings.pictures().get(run.name, '*')}.png"))
    if len(found) != 1:
        raise InputError(
            f"{run} has {len(found)} plots to choose from. Make the run, and if it draws several, "
            "name its picture in its topic's PICTURES."
        )
    return found[0]


if __name__ == "__main__":
    source, target, *given = sys.argv[1:]
    shrink(Path(source), Path(target), finding_names() if given == ["--findings"] else given)
