"""Do as a page of the manual says. Run as a program, it redraws the Guide's pictures."""

import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from PIL import Image

from spikecli.cli import main

GUIDE = Path(__file__).resolve().parents[1] / "guide"
STEP = re.compile(
    r"(?:\n`(?P<file>\w[\w/.]+)`:\n\n)?```(?P<language>\w+)\n(?P<text>.*?)```"
    r"|\]\((?P<picture>images/\w+\.(?P<plot>\w+\.png))\)",
    re.DOTALL,
)
WIDTH = 1000  # Pixels, at most.


def follow(page: Path, on_cluster: bool = False) -> Iterator[tuple[Path, Path]]:
    """Write the page's files, and run its fenced commands and Python, in the working directory.

    Yields:
        Each picture `images/<name>.<plot>.png` of the page, with the newest plot of that name.
    """
    for step in STEP.finditer(page.read_text("utf-8")):
        if ("launcher=slurm" in step[0]) != on_cluster:
            continue
        if step["picture"]:
            plots = Path().rglob(f"plots/{step['plot']}")
            yield page.parent / step["picture"], max(plots, key=lambda plot: plot.stat().st_mtime)
        elif step["file"]:
            Path(step["file"]).parent.mkdir(parents=True, exist_ok=True)
            Path(step["file"]).write_text(step["text"], "utf-8")
        elif step["language"] == "python":
            exec(step["text"], {})
        elif step["language"] == "sh":
            for line in step["text"].replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                if program == "spikecli" and main(arguments):
                    raise RuntimeError(f"{page.name} fails at: {line}")


def redraw(page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for picture, plot in follow(page):
            image = Image.open(plot).convert("RGB")
            image.thumbnail((WIDTH, WIDTH), Image.Resampling.LANCZOS)
            image.quantize(64, Image.Quantize.MAXCOVERAGE, kmeans=1).save(picture, optimize=True)


if __name__ == "__main__":
    for each in [GUIDE / f"{name}.md" for name in sys.argv[1:]] or sorted(GUIDE.glob("*.md")):
        redraw(each)
