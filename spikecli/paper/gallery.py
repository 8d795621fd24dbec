"""`python -m spikecli.paper.gallery FROM TO`: the figures as small images, for the docs."""

import sys
from pathlib import Path

from PIL import Image

from spikecli.paper.catalogue import entries

_COLOURS = 128


def shrink(folder: Path, images: Path) -> None:
    """Write `<figure>.png` with a palette, which is a third of the size and looks the same."""
    images.mkdir(parents=True, exist_ok=True)
    for entry in entries([]):
        if entry.group == "figure":
            (plot,) = (folder / entry.name / "plots").glob("*.png")
            with Image.open(plot) as image:
                reduced = image.convert("RGB").quantize(_COLOURS, Image.Quantize.MAXCOVERAGE)
            reduced.save(images / f"{entry.name}.png", optimize=True)


if __name__ == "__main__":
    shrink(*map(Path, sys.argv[1:]))
