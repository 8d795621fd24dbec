"""Images with labels: a set on disk, or scikit-learn's small digits."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.core.devices import CPU
from spikecli.core.errors import InputError, SettingError, note, warn
from spikecli.core.memory import require_bytes, row_blocks
from spikecli.data.duplicates import distinct_rows
from spikecli.data.embeddings import PIXELS, encoders_by_medium, fit_embedding, make_available
from spikecli.data.embeddings.pictures import common_shape, for_each, picture_fingerprint
from spikecli.data.encoders import fit_units
from spikecli.data.images.folders import Pictures, labelled
from spikecli.data.images.formats import count_targets, read_images
from spikecli.data.labels import as_labels, check_classes, values_of
from spikecli.data.measured import Fraction, Measured, Pool, with_overlap
from spikecli.data.sample import Answers, Rows, Sample
from spikecli.data.tables.coding import Coding, Column
from spikecli.data.tasks import Classification, Regression, Task
from spikecli.data.units import Embedded, Pixels, Units, float64_tensor

# Images whose brightest pixels differ by more than this factor are on different scales.
_SCALE_MISMATCH = 8
# The column that names a picture.
_FILE = "file"


@dataclass(frozen=True, kw_only=True)
class _ImageSource(Measured):
    """The pixels keep their own type, so that a model's inputs are their only float64 copy."""

    test_fraction: Fraction = 0.2
    encoder: str | None = None

    @abstractmethod
    def _read_parts(self) -> dict[str, Pictures]:
        """The parts "train" and "test", as far as they exist."""

    def read_for(self, units: Units) -> Rows:
        """The test part or, without one, all images."""
        parts = self._read_parts()
        part, encoder = parts.get("test") or parts["train"], units.encoder
        columns = units.coding.columns if units.coding else ()
        embedding = encoder.embedding if isinstance(encoder, Embedded) else None
        make_available(self.encoder, [embedding, *(column.embedding for column in columns)])
        if units.coding and [column.kind for column in columns] == ["picture"]:
            return units.coding.completed(_new_pictures(part, units, columns[0].name))
        if part.names is not None:
            if not isinstance(encoder, Pixels):
                raise InputError(f"{part.place} holds pictures, and the model takes a table.")
            return _file_rows(_of_known_classes(part, units.task), units.task, encoder)
        rows = _rows(part, units.task)
        shape = encoder.shape if isinstance(encoder, Pixels) else (len(units.input_names),)
        _require_shape(part, shape, "the model takes")
        if isinstance(encoder, Pixels):
            _warn_of_scale(part, rows.inputs, encoder)
        if isinstance(rows.y, Tensor) and rows.y[0].numel() != len(units.target_names):
            raise InputError(
                f"{part.place} has {rows.y[0].numel()} targets for each image, and the model "
                f"predicts {len(units.target_names)}."
            )
        return rows

    def _read_pool(self) -> Pool:
        parts = self._read_parts()
        if "train" not in parts:
            raise InputError(f"{parts['test'].place} has test images, but there are none to train.")
        if "picture" not in encoders_by_medium(self.encoder or PIXELS):
            raise SettingError("dataset.encoder", self.encoder, "an encoder of pictures")
        if "test" in parts and self.test_fraction != _ImageSource.test_fraction:
            warn("dataset.test_fraction has no effect on images that have their own test part.")
        has_files = parts["train"].names is not None
        return self._pool_of_files(parts) if has_files else self._pool_of_arrays(parts)

    def _pool_of_files(self, parts: dict[str, Pictures]) -> Pool:
        """An encoder reads the files themselves, as it does those of a table's column."""
        train, task = labelled(parts["train"]), self.task or Classification()
        if self.encoder in (None, PIXELS):
            height, width, channels = common_shape(train.images)
            pixels = Pixels((height, width, channels)[: 2 + (channels > 1)], 255)
            samples = partial(_samples, pixels.shape, None)
            mode = "RGB" if channels > 1 else "grey"
            note(f"The pictures are read in {mode}, {width} pixels wide and {height} high.")
        else:
            coding = Coding((Column(_FILE, "picture", encoder=str(self.encoder)),))
            pixels, samples = None, partial(_embedded_samples, coding)
        rows = _grouped(_file_rows(train, task, pixels), train)
        if "test" not in parts:
            return Pool(rows, self.test_fraction, samples)
        test = parts["test"]
        if np.all(test.labels == ""):
            return Pool(rows, _file_rows(test, task, pixels), samples)
        test_rows = _file_rows(test := labelled(test), task, pixels)
        groups = distinct_rows(torch.cat([rows.inputs, test_rows.inputs]).numpy())[1]
        by_name = replace(test_rows, origins=pd.Index(np.asarray(test.names), name=_FILE))
        is_seen = with_overlap(by_name, groups, "test images").is_seen
        return Pool(rows, replace(test_rows, is_seen=is_seen), samples)

    def _pool_of_arrays(self, parts: dict[str, Pictures]) -> Pool:
        for part in parts.values():
            if part.labels is None:
                raise InputError(f"{part.place} has images, but their labels are missing.")
        train, name = parts["train"], None if self.encoder == PIXELS else self.encoder
        rows = _grouped(_rows(train, self.task or Regression()), train)
        if name and train.images.ndim == 2:
            raise InputError(
                f"{train.place} holds flat images, and dataset.encoder needs their height and "
                "width. Save them as (n, height, width) or (n, height, width, channels)."
            )
        samples = partial(_samples, train.images.shape[1:], name)
        if "test" not in parts:
            return Pool(rows, self.test_fraction, samples)
        test = _rows(parts["test"], self.task or Regression())
        _require_shape(parts["test"], train.images.shape[1:], "the training images have")
        if np.shape(test.y)[1:] != np.shape(rows.y)[1:]:  # type: ignore[arg-type]
            raise InputError(f"{parts['test'].place} has other targets than the training images.")
        encoder = _encoder(train.images.shape[1:], rows.inputs)
        _warn_of_scale(parts["test"], test.inputs, encoder)
        both = [rows.inputs, test.inputs]
        if rows.inputs.dtype != test.inputs.dtype:
            both = [encoder(pixels).float() for pixels in both]
        groups = distinct_rows(torch.cat(both).numpy())[1]
        return Pool(rows, with_overlap(test, groups, "test images"), samples)


@dataclass(frozen=True)
class Images(_ImageSource):
    """A folder of class folders, of IDX files or of CIFAR-10's binary batches, or an NPZ file.

    Bytes are divided by 255, and other pixels by the largest size among the training images.

    Args:
        path: the folder or the file. docs/reference/data.md describes the formats.
        encoder: "patches", or a pretrained model's name or folder; None takes the pixels.
        test_fraction: the share held out, where the images have no test part of their own.
        n_train, n_test, task, noise: as for a `File`.

    Example:
        >>> import tempfile
        >>> from spikecli.core.seeds import Draw
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     np.savez(f"{folder}/set.npz", x=np.arange(40).reshape(10, 2, 2), y=[0, 1] * 5)
        ...     data = Images(f"{folder}/set.npz", task=Classification()).load(Draw())
        >>> tuple(data.x_train.shape), data.task.classes
        ((8, 4), ('0', '1'))
    """

    path: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.path:
            raise SettingError("path", self.path, "the path of a folder of images or an NPZ file")

    def count_targets(self) -> int:
        """The number of targets under `task=regress`. No image is read for this."""
        return count_targets(Path(str(self.path)).expanduser())

    def _read_parts(self) -> dict[str, Pictures]:
        return read_images(Path(str(self.path)).expanduser())


@dataclass(frozen=True)
class Digits(_ImageSource):
    """The 1,797 handwritten digits of 8 × 8 pixels that come with scikit-learn.

    They are by Alpaydin and Kaynak (1998, UCI: Optical Recognition of Handwritten Digits).

    Args:
        test_fraction: the share held out.
        encoder: as for `Images`.
        n_train, n_test, task, noise: as for a `File`.

    Example:
        >>> from spikecli.core.seeds import Draw
        >>> data = Digits(n_train=100, task=Classification()).load(Draw())
        >>> tuple(data.x_train.shape), tuple(data.y_train.shape)
        ((100, 64), (100, 10))
    """

    def _read_parts(self) -> dict[str, Pictures]:
        try:
            from sklearn.datasets import load_digits
        except ImportError as error:
            raise InputError(
                "dataset=digits comes with scikit-learn: in the clone, pip install '.[sklearn]'"
            ) from error
        digits = load_digits()
        return {"train": Pictures(digits.images, digits.target, "dataset=digits")}


def _grouped(rows: Rows, part: Pictures) -> Rows:
    """Training rows whose classes are checked, and whose copies are held out together."""
    if isinstance(rows.y, np.ndarray):
        check_classes(rows.y, f"The target of {part.place}")
    first, groups = distinct_rows(rows.inputs.numpy())
    return replace(rows, groups=groups if len(first) < len(groups) else None)


def _file_rows(part: Pictures, task: Task, pixels: Pixels | None, column: str = _FILE) -> Rows:
    """The inputs are the pixels or, without `pixels`, a number that copies share."""
    answers: Answers | None = part.labels if np.any(part.labels != "") else None
    if answers is not None and not isinstance(task, Classification):
        numbers = values_of(answers.tolist())
        if not np.isfinite(numbers[answers != ""]).all():
            raise InputError(f"task=regress needs numbers as the folders' names in {part.place}.")
        answers = float64_tensor(numbers)
    if pixels:
        inputs = pixels.inputs_of(part.images)
    else:
        inputs = float64_tensor(for_each(part.images, picture_fingerprint))[:, None]
    origins = pd.RangeIndex(len(inputs), name="index")
    names, contents = pd.DataFrame({_FILE: part.names}), pd.DataFrame({column: part.images})
    return Rows(inputs, answers, origins, pd.DataFrame(index=origins), names, contents=contents)


def _of_known_classes(part: Pictures, task: Task) -> Pictures:
    """New pictures may lie in folders that are no labels, such as those of days."""
    labels = np.asarray(part.labels)
    if isinstance(task, Classification):
        are_labels = np.isin(labels, task.classes).any()
    else:
        are_labels = np.isfinite(values_of(labels[labels != ""].tolist())).all()
    return part if are_labels else part._replace(labels=np.full(len(labels), "", dtype=object))


def _new_pictures(part: Pictures, units: Units, column: str) -> Rows:
    """Files or arrays as the rows of a table with this one column of pictures."""
    if part.names is not None:
        return _file_rows(_of_known_classes(part, units.task), units.task, None, column)
    rows = _rows(part, units.task)
    if part.images.ndim == 2:
        raise InputError(f"{part.place} holds flat images, and the model takes pictures.")
    images = _encoder(part.images.shape[1:], rows.inputs).as_images(rows.inputs)
    contents = pd.DataFrame({column: pd.Series(list(images), dtype=object)})
    present, cells = torch.zeros(len(images), 1).double(), pd.DataFrame(index=contents.index)
    return replace(rows, inputs=present, cells=cells, contents=contents)


def _rows(part: Pictures, task: Task) -> Rows:
    images = part.images
    if images.ndim not in (2, 3, 4) or not images.size or images.dtype.kind not in "biuf":
        raise InputError(
            f"{part.place} holds {images.dtype} of shape {images.shape}. Images are numbers of "
            "shape (n, height, width), (n, height, width, channels) or (n, pixels)."
        )
    # torch cannot index wider unsigned types, and has neither byte orders nor long doubles.
    is_compact = images.dtype in (np.uint8, np.float32)
    if not is_compact:
        require_bytes(8 * images.size, CPU, f"Reading {part.place}", "Save the pixels as bytes.")
    flat = np.ascontiguousarray(images, images.dtype if is_compact else np.float64)
    flat = flat.reshape(len(images), -1)
    if images.dtype.kind == "f" and not (is_finite := np.isfinite(flat).all(axis=1)).all():
        raise InputError(f"{part.place} has NaN or infinity in image {is_finite.argmin()}.")
    answers = None if part.labels is None else _answers(part.labels, part.place, task)
    return Rows(torch.from_numpy(flat), answers, pd.RangeIndex(len(flat), name="index"))


def _answers(labels: np.ndarray, place: str, task: Task) -> Answers:
    labels = labels.astype(labels.dtype.newbyteorder("="))
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    is_numeric = labels.dtype.kind in "biuf"
    if not isinstance(task, Classification):
        if not is_numeric or labels.ndim > 2 or not labels.size or not np.isfinite(labels).all():
            raise InputError(
                f"task=regress needs finite numbers (n,) or (n, k) as the targets of {place}. For "
                "classes, use task=classify."
            )
        return float64_tensor(labels)
    if labels.ndim == 2 and is_numeric and np.isin(labels, (0, 1)).all():
        labels = labels.argmax(axis=1) if (labels.sum(axis=1) == 1).all() else labels
    if labels.ndim != 1:
        raise InputError(
            f"The labels of {place} have the shape {labels.shape}. Classes are one label, or one "
            "one-hot row, for each image. Several numbers for each image are task=regress."
        )
    text = as_labels(labels)
    if (text == "").any():
        raise InputError(f"{place} has no label for image {(text == '').argmax()}.")
    return text


def _samples(
    shape: tuple[int, ...], name: str | None, rows: Rows, test: Rows, task: Task
) -> tuple[Sample, Rows, Units]:
    """With the pixels as inputs, which the encoder of this `name` embeds, if there is one."""
    train, pixels = task.sample(rows), rows.inputs
    encoder = _encoder(shape, pixels)
    if name:
        embedding = fit_embedding(name, "picture", encoder.as_images(pixels))
        encoder = Embedded(shape, encoder.scale, embedding)
    size = len(pixels) * (embedding.width if name else pixels.shape[1])
    what = f"Holding {len(pixels):,} images in float64"
    require_bytes(8 * size, CPU, what, "Lower dataset.n_train.")
    of_targets = fit_units(pixels[:, :0], train.y, (), "label", task=task)
    names = tuple(f"pixel{index + 1}" for index in range(pixels.shape[1]))
    return train, test, of_targets.replace(input_names=names, encoder=encoder)


def _embedded_samples(
    coding: Coding, rows: Rows, test: Rows, task: Task
) -> tuple[Sample, Rows, Units]:
    coding, rows, test = coding.fit(rows, test, impute=False)
    train = task.sample(rows)
    units = fit_units(train.inputs, train.y, coding.input_names, "label", task=task, coding=coding)
    return train, test, units


def _encoder(shape: tuple[int, ...], pixels: Tensor) -> Pixels:
    return Pixels(shape, 255 if pixels.dtype == torch.uint8 else _brightest(pixels) or 1)


def _brightest(pixels: Tensor) -> float:
    return max(float(pixels.max()), -float(pixels.min()))


def _require_shape(part: Pictures, shape: tuple[int, ...], whose: str) -> None:
    """Flat images match any shape of their size, and an axis of length 1 does not count."""
    found = part.images.shape[1:]
    mine, theirs = ([size for size in sizes if size > 1] for sizes in (found, shape))
    is_flat = min(len(mine), len(theirs)) == 1
    if mine != theirs and not (is_flat and math.prod(mine) == math.prod(theirs)):
        raise InputError(f"{part.place} has images of shape {found}, and {whose} {shape}.")


def _warn_of_scale(part: Pictures, pixels: Tensor, encoder: Pixels) -> None:
    blocks = row_blocks(len(pixels), pixels.shape[1], CPU)
    brightest = max(_brightest(encoder(pixels[rows])) for rows in blocks)
    if brightest and not 1 / _SCALE_MISMATCH <= brightest <= _SCALE_MISMATCH:
        warn(
            f"The pixels of {part.place} reach {_brightest(pixels):g}, and the training images' "
            f"scale is {encoder.scale:g}. Both are divided by the same number, so store them alike."
        )
