"""A folder of class folders, with or without train/ and test/ between them."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spikecli.core.errors import InputError, note, warn
from spikecli.core.suffixes import PICTURE_SUFFIXES
from spikecli.data.names import listed

_TRAIN = ("train", "training")
# The first that exists is tested on.
_TEST = ("test", "testing", "val", "valid", "validation")
_OTHER_PICTURES = (".heic", ".heif", ".avif", ".jxl", ".svg", ".ppm", ".pgm", ".dcm", ".dng")


class Pictures(NamedTuple):
    """Images (n, …), their labels (n, …) if there are any, and where they are, for messages.

    For files, `images` holds their paths, `names` the same within the set's folder, and the label
    of one that lies in no class folder is "".
    """

    images: np.ndarray
    labels: np.ndarray | None
    place: str
    names: np.ndarray | None = None


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def picture_files(folder: Path) -> list[Path]:
    """The pictures at any depth."""
    return list(filter(is_picture, _files(folder)))


def read_folder(path: Path) -> dict[str, Pictures]:
    """The parts "train" and "test" as far as they exist, of which no file is opened yet."""
    root, files = (path, _files(path)) if path.is_dir() else (path.parent, [path])
    if others := Counter(f.suffix for f in files if f.suffix.lower() in _OTHER_PICTURES):
        counts = listed([f"{count:,} {suffix}" for suffix, count in others.items()], str)
        warn(f"{path} has pictures that are not read ({counts}). Convert them to PNG or JPEG.")
    places = [file.relative_to(root).parts for file in files if is_picture(file)]
    if not places:
        return {}
    # An unpacked archive often wraps the set in one more folder.
    depth = 0
    while all(len(parts) > depth + 2 and parts[depth] == places[0][depth] for parts in places):
        depth += 1
    tops = sorted({parts[depth] for parts in places if len(parts) > depth + 1})
    train, test = (
        next((top for name in names for top in tops if top.lower() == name), None)
        for names in (_TRAIN, _TEST)
    )
    # Among other folders, a train/ that holds pictures and no classes is a class itself.
    holds_classes = [len(parts) > depth + 2 for parts in places if parts[depth] == (train or test)]
    if 2 * sum(holds_classes) <= len(holds_classes) and set(tops) != {train, test}:
        return {"train": _part(root, places, depth)}
    if unused := sorted({parts[depth] for parts in places} - {train, test}):
        note(f"In {path}, these are not read: {listed(unused)}.")
    return {
        part: _part(root, [parts for parts in places if parts[depth] == top], depth + 1)
        for part, top in (("train", train), ("test", test))
        if top
    }


def labelled(part: Pictures) -> Pictures:
    """The files that lie in class folders."""
    assert part.labels is not None
    assert part.names is not None
    if (is_loose := part.labels == "").all():
        raise InputError(
            f"The pictures of {part.place} have no labels. Put them in a folder for each class, or "
            "give as dataset.path a table with their paths and their labels."
        )
    if is_loose.any():
        note(f"Left out, as they lie in no class folder: {listed(part.names[is_loose].tolist())}.")
    kept = ~is_loose
    return Pictures(part.images[kept], part.labels[kept], part.place, part.names[kept])


def _part(root: Path, places: list[tuple[str, ...]], depth: int) -> Pictures:
    """The folder at this depth names a picture's class."""
    paths = np.array([root.absolute().joinpath(*parts) for parts in places], dtype=object)
    labels = [_as_text(parts[depth]) if len(parts) > depth + 1 else "" for parts in places]
    names = np.array([_as_text("/".join(parts)) for parts in places], dtype=object)
    place = str(root.joinpath(*places[0][:depth]))
    return Pictures(paths, np.array(labels, dtype=object), place, names)


def _as_text(name: str) -> str:
    """A file's name may hold bytes that are no UTF-8, which no table could store."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _files(folder: Path, outer: tuple[Path, ...] = ()) -> list[Path]:
    """All that is not hidden, in order. Links are followed, but not in a circle."""
    if (real := folder.resolve()) in outer:
        return []
    found = []
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith((".", "__MACOSX", "@eaDir")):
            found += _files(entry, (*outer, real)) if entry.is_dir() else [entry]
    return found
