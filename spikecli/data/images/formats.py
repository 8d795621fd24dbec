"""Sets of images on disk: IDX files as MNIST's, CIFAR-10's binary batches, and NPZ arrays."""

import gzip
import math
import re
import zipfile
from pathlib import Path

import numpy as np

from spikecli.core.errors import InputError, warn
from spikecli.data.faults import naming_faults, require_size
from spikecli.data.images.folders import Pictures, is_picture, picture_files, read_folder
from spikecli.data.names import listed

MOST_PIXELS = 1_000_000_000

_IDX_NAME = re.compile(r".*?(train|t10k|test)[-_.](images|labels)[-_.]idx\d[-_.]\w+(\.gz)?", re.I)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CIFAR_NAME = re.compile(r"data_batch_\d+\.bin|test_batch\.bin|batches\.meta\.txt")
_CIFAR_RECORD, _CIFAR_CLASSES, _CIFAR_BATCHES = 1 + 3 * 32 * 32, 10, 5
_NPZ_WORDS = {
    "images": {"x", "image", "images", "data"},
    "labels": {"y", "label", "labels", "target", "targets"},
}
_EXPECTED = (
    "dataset=images reads a folder of class folders with PNG or JPEG files, a folder of IDX files "
    "(train-images-idx3-ubyte, with or without .gz, and so on), a folder of CIFAR-10's binary "
    "version (data_batch_1.bin, …), or an .npz file."
)

# An array's shape and type.
_Header = tuple[tuple[int, ...], np.dtype]


def read_images(path: Path) -> dict[str, Pictures]:
    """The parts "train" and "test", as far as they exist. Undivided images count as "train"."""
    if not path.exists():
        raise InputError(f"{path.absolute()} does not exist.")
    if not (path.is_dir() or is_picture(path)):
        if path.suffix.lower() != ".npz":
            raise InputError(f"{path} is neither a folder nor an .npz file. {_EXPECTED}")
        return _read_npz(path)
    with naming_faults(path):
        files = _array_files(path) if path.is_dir() else []
        if not files and (parts := read_folder(path)):
            return parts
    if not files:
        found = sorted(entry.name for entry in path.iterdir())
        raise InputError(f"{path} holds {listed(found) or 'nothing'}. {_EXPECTED}")
    idx_files = [file for file in files if _IDX_NAME.fullmatch(file.name)]
    return _read_idx_set(idx_files) if idx_files else _read_cifar(path, files)


def count_targets(path: Path) -> int:
    """How many numbers label each image, told without reading any image.

    It is 1 where there are no labels to be found, a fault that `read_images` names.
    """
    shapes = []
    with naming_faults(path):
        if path.is_dir():
            names = ((file, _IDX_NAME.fullmatch(file.name.lower())) for file in _array_files(path))
            shapes = [_read_idx(file).shape for file, name in names if name and name[2] == "labels"]
        elif path.is_file() and path.suffix.lower() == ".npz":
            headers, chosen = _npz_index(path)
            shapes = [headers[name][0] for (_, role), name in chosen.items() if role == "labels"]
    return max((math.prod(shape[1:]) for shape in shapes), default=1)


def image_files(folder: Path) -> list[Path]:
    """The files of a folder that are read."""
    return _array_files(folder) or picture_files(folder)


def _array_files(folder: Path) -> list[Path]:
    """A packed file gives way to its unpacked copy."""
    files = {path.name: path for path in sorted(folder.iterdir()) if path.is_file()}
    return [
        path
        for name, path in files.items()
        if (_IDX_NAME.fullmatch(name) or _CIFAR_NAME.fullmatch(name))
        and not name.startswith(".")
        and not (path.suffix == ".gz" and path.stem in files)
    ]


def _require_size(path: Path, values: int, itemsize: int) -> None:
    require_size(path, values, MOST_PIXELS, "values", 2 * itemsize, "Save fewer or smaller images.")


def _parts(arrays: dict[tuple[str, str], tuple[np.ndarray, str]]) -> dict[str, Pictures]:
    """Pair arrays, which come with their places, by their (part, role)."""
    parts = {}
    for (part, role), (array, place) in arrays.items():
        if (part, "images") not in arrays:
            raise InputError(f"{place} has labels, but the {part} images are missing.")
        if role == "images":
            labels, other = arrays.get((part, "labels"), (None, ""))
            if labels is not None and labels.shape[:1] != array.shape[:1]:
                raise InputError(
                    f"{place} has the shape {array.shape} and {other} has {labels.shape}. There "
                    "must be one label for each image."
                )
            parts[part] = Pictures(array, labels, place)
    return parts


def _read_idx_set(files: list[Path]) -> dict[str, Pictures]:
    chosen: dict[tuple[str, str], Path] = {}
    for file in files:
        part, role, _ = _IDX_NAME.findall(file.name.lower())[0]
        if (other := chosen.setdefault((part.replace("t10k", "test"), role), file)) != file:
            raise InputError(
                f"{file.parent} holds both {other.name} and {file.name}. Give each set of images "
                "a folder of its own."
            )
    return _parts({key: (_read_idx(file), str(file)) for key, file in chosen.items()})


def _read_idx(path: Path) -> np.ndarray:
    """Two zero bytes, the type, the number of axes, their big-endian sizes, and the values."""
    with naming_faults(path), path.open("rb") as raw:
        # Browsers unpack a download and keep its name, so the name does not tell.
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        magic = file.read(4)
        if len(magic) == 4 and (any(magic[:2]) or magic[2] not in _IDX_TYPES or not magic[3]):
            raise InputError(f"{path} is not an IDX file: it starts with the bytes {magic!r}.")
        if len(magic) < 4 or len(sizes := file.read(4 * magic[3])) < 4 * magic[3]:
            raise EOFError("it ends within its header")
        shape, kind = tuple(np.frombuffer(sizes, ">u4").tolist()), np.dtype(_IDX_TYPES[magic[2]])
        _require_size(path, math.prod(shape), kind.itemsize)
        content = bytearray(math.prod(shape) * kind.itemsize)
        promise = f"its header promises the shape {shape}, which is {len(content):,} bytes"
        if (count := file.readinto(content)) < len(content):
            raise EOFError(f"{promise}, and {count:,} follow")
        if file.read(1):
            raise InputError(f"{path} is too long: {promise}, and more follow.")
        return np.frombuffer(content, kind).reshape(shape)


def _read_cifar(folder: Path, files: list[Path]) -> dict[str, Pictures]:
    """A record is a label byte, then the red, green and blue planes of 32 × 32 bytes."""
    names = np.arange(_CIFAR_CLASSES)
    if (meta := folder / "batches.meta.txt") in files:
        with naming_faults(meta):
            lines = meta.read_text("utf-8-sig").splitlines()
        names = np.array([line for line in lines if line.strip()])
    batches = [file for file in files if file != meta]
    if not batches:
        raise InputError(f"{folder} holds {meta.name}, but no batches. {_EXPECTED}")
    numbers = {int(number) for file in batches for number in re.findall(r"\d+", file.name)}
    if numbers and (absent := sorted(set(range(1, _CIFAR_BATCHES + 1)) - numbers)):
        lacking = listed([f"data_batch_{number}.bin" for number in absent])
        warn(f"{folder} is only a part of CIFAR-10: it lacks {lacking}.")
    _require_size(folder, sum(file.stat().st_size for file in batches), 1)
    parts = {}
    for part, prefix in (("train", "data"), ("test", "test")):
        if chosen := [file for file in batches if file.name.startswith(prefix)]:
            records = np.concatenate([_read_batch(file, len(names)) for file in chosen])
            images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            parts[part] = Pictures(images, names[records[:, 0]], f"The {part} part of {folder}")
    return parts


def _read_batch(path: Path, classes: int) -> np.ndarray:
    with naming_faults(path):
        content = np.fromfile(path, np.uint8)
    if not len(content) or len(content) % _CIFAR_RECORD:
        raise InputError(
            f"{path} is cut off, or not of CIFAR-10: its {len(content):,} bytes are not one or "
            f"more whole records of {_CIFAR_RECORD:,}."
        )
    records = content.reshape(-1, _CIFAR_RECORD)
    if records[:, 0].max() >= classes:
        raise InputError(
            f"{path} has the label {records[:, 0].max()}, but there are only {classes} classes, "
            "numbered from 0."
        )
    return records


def _read_npz(path: Path) -> dict[str, Pictures]:
    with naming_faults(path):
        headers, chosen = _npz_index(path)
        for shape, kind in map(headers.__getitem__, chosen.values()):
            _require_size(path, math.prod(shape), kind.itemsize)
        with np.load(path, allow_pickle=False) as archive:
            return _parts({key: (archive[n], f"{n} of {path}") for key, n in chosen.items()})


def _npz_index(path: Path) -> tuple[dict[str, _Header], dict[tuple[str, str], str]]:
    """Each array's header by its name, and the name of the array of each (part, role)."""
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is cut off, or is no NPZ file: its list of arrays is missing.")
    with zipfile.ZipFile(path) as packed:
        headers = {
            name.removesuffix(".npy"): _npy_header(packed, name)
            for name in packed.namelist()
            if name.endswith(".npy")
        }
    return headers, _npz_roles(path, {name: shape for name, (shape, _) in headers.items()})


def _npy_header(packed: zipfile.ZipFile, name: str) -> _Header:
    npy = np.lib.format
    with packed.open(name) as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, kind = read(file)
    return shape, kind


def _npz_roles(path: Path, shapes: dict[str, tuple[int, ...]]) -> dict[tuple[str, str], str]:
    """The array of each (part, role), by names such as x_train and test_labels, or else by rank."""
    found = []
    for name in shapes:
        words = set(re.findall(r"train|test|(?:(?!train|test)[a-z])+|\d+", name.lower()))
        part, rest = "test" if "test" in words else "train", words - {"train", "test"}
        found += [
            ((part, role), name) for role, known in _NPZ_WORDS.items() if rest and rest <= known
        ]
    by_rank = sorted(shapes, key=lambda name: -len(shapes[name]))
    if (
        len(found) < len(shapes) <= 2
        and [len(shapes[name]) > 2 for name in shapes].count(True) == 1
    ):
        return dict(zip([("train", "images"), ("train", "labels")], by_rank, strict=False))
    if not found or len(dict(found)) < len(found):
        held = ", ".join(f"{name} {shape}" for name, shape in shapes.items()) or "no arrays"
        raise InputError(
            f"{path} holds {held}. Name the images and their labels x_train, y_train, x_test and "
            "y_test, or x and y."
        )
    if unused := [name for name in shapes if name not in dict(found).values()]:
        warn(f"{path} also holds {listed(unused)}, which dataset=images does not use.")
    return dict(found)
