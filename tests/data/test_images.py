import gzip
import struct

import numpy as np
import pytest
import torch

from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import Classification, Digits, File, Images
from spikecli.runs.record import file_hashes

RNG = np.random.default_rng(0)
TRAIN, TEST = (RNG.integers(200, size=(n, 4, 3), dtype=np.uint8) for n in (10, 4))
LABELS, TEST_LABELS = np.uint8([3, 1] * 5), np.uint8([1, 1, 3, 1])
TRAIN_FILE, LABEL_FILE = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def idx(array, code=0x08):
    return struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape) + array.tobytes()


IDX_SET = {
    TRAIN_FILE: idx(TRAIN),
    LABEL_FILE: idx(LABELS),
    "t10k-images-idx3-ubyte": idx(TEST),
    "t10k-labels-idx1-ubyte": idx(TEST_LABELS),
}
PACKED = {f"{name}.gz": gzip.compress(content) for name, content in IDX_SET.items()}


def write(folder, files):
    for name, content in files.items():
        if content is not None:
            (folder / name).write_bytes(content)
    return folder


def load(path, **options):
    return Images(path, **{"task": Classification()} | options).load(Draw())


def test_targets_are_counted_without_reading_an_image(tmp_path):
    cut = {TRAIN_FILE: idx(TRAIN)[:20]}
    assert Images(write(tmp_path, IDX_SET | cut)).count_targets() == 1
    assert Images(write(tmp_path, {LABEL_FILE: idx(TRAIN[:, 0])})).count_targets() == 3
    np.savez(tmp_path / "set.npz", x=TRAIN.astype(object), y=np.eye(10, 2))
    assert Images(tmp_path / "set.npz").count_targets() == 2


def assert_is_the_set(data, scale=255):
    np.testing.assert_array_equal(data.x_train, TRAIN.reshape(10, -1) / scale)
    np.testing.assert_array_equal(data.x_test, TEST.reshape(4, -1) / scale)
    assert data.y_train.argmax(dim=1).tolist() == [1, 0] * 5
    assert data.test.y.argmax(dim=1).tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    "files",
    [
        IDX_SET,
        PACKED,
        IDX_SET | PACKED | {"README": b"", f"._{TRAIN_FILE}": b"from a Mac"},
        {f"{name}.gz": content for name, content in IDX_SET.items()},
        {
            f"emnist-{name}".replace("t10k", "test").replace("-idx", ".idx"): content
            for name, content in IDX_SET.items()
        },
        IDX_SET | {LABEL_FILE: idx(LABELS.astype(">i4"), 0x0C)},
    ],
)
def test_idx_files(tmp_path, files):
    data = load(write(tmp_path, files))
    assert_is_the_set(data)
    assert data.task.classes == ("1", "3")
    assert data.train.inputs.dtype == torch.uint8


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({TRAIN_FILE: idx(TRAIN)[:-1]}, r"cut off.*\(10, 4, 3\), which is 120 bytes, and 119"),
        ({TRAIN_FILE: idx(TRAIN)[:9]}, "cut off: it ends within its header"),
        ({TRAIN_FILE: gzip.compress(idx(TRAIN))[:-20]}, "cut off"),
        ({TRAIN_FILE: gzip.compress(idx(TRAIN))[:-8] + bytes(8)}, "CRC"),
        ({TRAIN_FILE: idx(TRAIN) + b"\0"}, "too long"),
        ({TRAIN_FILE: b"<html>Not found"}, "not an IDX file"),
        ({TRAIN_FILE: struct.pack(">2xBB3I", 8, 3, 2**31, 28, 28)}, "the limit is"),
        ({TRAIN_FILE: idx(LABELS)}, r"holds uint8 of shape \(10,\)"),
        ({LABEL_FILE: idx(LABELS[1:])}, "one label for each image"),
        ({LABEL_FILE: None}, "labels are missing"),
        ({TRAIN_FILE: None}, "train images are missing"),
        ({TRAIN_FILE: None, LABEL_FILE: None}, "none to train"),
        ({"t10k-images-idx3-ubyte": idx(TEST.reshape(4, 3, 4))}, r"\(3, 4\), and the training"),
        ({f"other-{TRAIN_FILE}": idx(TRAIN)}, "a folder of its own"),
        (dict.fromkeys(IDX_SET) | {"data_batch_1": b""}, "'data_batch_1'.*binary version"),
    ],
)
def test_a_broken_set_is_refused_by_its_cause(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        load(write(tmp_path, IDX_SET | changes))


@pytest.mark.filterwarnings("ignore:.*only a part of CIFAR-10")
def test_cifar_batches(tmp_path):
    images = RNG.integers(256, size=(6, 32, 32, 3), dtype=np.uint8)
    records = [
        bytes([row % 2]) + b"".join(image[:, :, colour].tobytes() for colour in range(3))
        for row, image in enumerate(images)
    ]
    names = ["data_batch_1.bin", "data_batch_2.bin", "test_batch.bin"]
    files = {name: b"".join(records[2 * at : 2 * at + 2]) for at, name in enumerate(names)}
    with pytest.warns(SpikeWarning, match="lacks 'data_batch_3.bin'"):
        assert load(write(tmp_path, files)).task.classes == ("0", "1")
    data = load(write(tmp_path, {"batches.meta.txt": b"plane\r\ncar\r\n\r\n"}))
    np.testing.assert_array_equal(data.train.inputs.reshape(4, 32, 32, 3), images[:4])
    assert data.test.labels.tolist() == ["plane", "car"]
    for content, cause in ((records[0][:-1], "cut off"), (b"\2" + records[0][1:], "label 2")):
        with pytest.raises(InputError, match=f"test_batch.bin.*{cause}"):
            load(write(tmp_path, {"test_batch.bin": content}))


@pytest.mark.parametrize(
    ("names", "of_images", "of_labels"),
    [
        ("x_train y_train x_test y_test", np.asarray, lambda y: y[:, None]),
        ("X_train Y_train X_test Y_test", lambda x: x[..., None], lambda y: np.eye(2)[y // 2]),
        ("train_images train_labels test_images test_labels", np.asfortranarray, np.float32),
        ("trainX trainY xtest ytest", np.asarray, np.asarray),
        ("train_x train_y test_x test_y", lambda x: x.astype(">u2"), lambda y: y.astype("S")),
    ],
)
def test_npz_arrays(tmp_path, names, of_images, of_labels):
    arrays = [of_images(TRAIN), of_labels(LABELS), of_images(TEST), of_labels(TEST_LABELS)]
    np.savez(tmp_path / "set.npz", **dict(zip(names.split(), arrays, strict=True)), val_images=TEST)
    scale = 255 if arrays[0].dtype == np.uint8 else TRAIN.max()
    with pytest.warns(SpikeWarning, match="also holds 'val_images'"):
        assert_is_the_set(load(tmp_path / "set.npz"), scale)


def test_images_without_a_test_part_are_split(tmp_path):
    np.savez(tmp_path / "set.npz", LABELS, TRAIN)
    data = load(tmp_path / "set.npz", test_fraction=0.4)
    assert sorted(data.test.labels) == ["1", "1", "3", "3"]
    np.testing.assert_array_equal(data.test.inputs, TRAIN[data.test.origins].reshape(4, -1))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": TRAIN, "b": TEST}, "Name the images"),
        ({"x": TRAIN, "y": LABELS.astype(object)}, "[Pp]ickle"),
        ({"x": np.where(TRAIN[7, 0, 0] == TRAIN, np.nan, 1.0), "y": LABELS}, "NaN or infinity"),
        ({"x": TRAIN, "y": np.ones((10, 2))}, "one one-hot row"),
        ({"x": TRAIN, "y": np.arange(10) / 3}, "looks continuous"),
    ],
)
def test_unusable_arrays_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "set.npz")


def test_a_cut_off_npz_file_is_named(tmp_path):
    np.savez(path := tmp_path / "set.npz", x=TRAIN, y=LABELS)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="is cut off"):
        load(path)


def test_parts_on_different_scales_are_named(tmp_path):
    arrays = {"x_train": TRAIN, "y_train": LABELS, "x_test": TEST * 257.0, "y_test": TEST_LABELS}
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.warns(SpikeWarning, match="store them alike"):
        load(tmp_path / "set.npz")


def test_images_that_are_read_as_a_table_point_to_their_option(tmp_path):
    np.savez(tmp_path / "set.npz", x=TRAIN, y=LABELS)
    for path in (tmp_path, tmp_path / "set.npz"):
        with pytest.raises(InputError, match="dataset=images"):
            File(path, "y").load(Draw())


def test_images_can_have_numbers_as_targets(tmp_path):
    np.savez(tmp_path / "set.npz", x=TRAIN, y=TRAIN[:, 0, :2])
    data = Images(tmp_path / "set.npz", test_fraction=0).load(Draw())
    assert data.task.targets == ("label1", "label2")
    np.testing.assert_allclose(data.y_train.std(dim=0, correction=0), 1)


def test_digits_share_one_scale():
    data = Digits(task=Classification()).load(Draw())
    assert data.x_train.equal(data.train.inputs / 16)
    assert (len(data.train) + len(data.test), len(data.task.classes)) == (1797, 10)


def test_a_folders_hash_follows_its_images_alone(tmp_path):
    before = file_hashes([write(tmp_path, IDX_SET)])
    assert file_hashes([write(tmp_path, {"notes.txt": b"new"})]) == before
    assert file_hashes([write(tmp_path, {LABEL_FILE: idx(LABELS[::-1])})]) != before
