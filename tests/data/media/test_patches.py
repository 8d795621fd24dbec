import numpy as np
import pytest
import torch

import spikecli
from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.core.storage import load_part, save_part
from spikecli.data import Classification, Digits, Images, Patches


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def by_loops(own, image):
    """The class's docstring, one patch at a time, in float64."""
    (height, width, _), reach = image.shape, own.side // 2
    padded = np.pad(image / 255, [(reach, reach), (reach, reach), (0, 0)], mode="edge")
    values = np.empty((height, width, len(own.within)))
    for row, column in np.ndindex(height, width):
        patch = padded[row : row + own.side, column : column + own.side].transpose(2, 0, 1).ravel()
        patch = (patch - patch.mean()) / np.sqrt(patch.var() + own.floor)
        z = patch @ own.filters.numpy() - own.offsets.numpy()
        responses = np.maximum(np.r_[z, -z] - own.threshold, 0)
        values[row, column] = np.r_[responses, image[row, column] / 255]
    cells = []
    for cell in np.ndindex(own.cells, own.cells):
        down, across = (
            np.exp(-0.5 * (((np.arange(size) + 0.5) / size * own.cells - at - 0.5) / 0.5) ** 2)
            for size, at in zip((height, width), cell, strict=True)
        )
        mean = np.einsum("i,j,ijk", down / down.sum(), across / across.sum(), values)
        mean[: len(responses)] **= 0.5
        cells.append(mean @ own.within.numpy())
    return (np.concatenate(cells) - own.centre.numpy()) @ own.across.numpy()


def test_the_features_are_those_of_the_formula_and_survive_saving(tmp_path, rng):
    images = rng.integers(256, size=(70, 9, 13, 3), dtype=np.uint8)
    save_part(Patches.fit(images[:60]), tmp_path / "patches.npz")
    own = load_part(tmp_path / "patches.npz", Patches)
    features = own(images)
    # The windows' weights below 1e-6 are dropped, and a square root makes 1e-3 of that.
    np.testing.assert_allclose(features[-1], by_loops(own, images[-1]), rtol=0, atol=1e-3)
    covariance = (features[:60].T @ features[:60] / 60).numpy()
    assert covariance.trace() == pytest.approx(1, rel=1e-4, abs=0)
    np.testing.assert_allclose(covariance, np.diag(covariance.diagonal()), rtol=0, atol=1e-5)
    assert torch.equal(own(images[[69, 3]]), features[[69, 3]])


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 30, 3), (70, 80, 1), (6, 6, 5)])
def test_plain_images_of_any_shape_differ_by_their_brightness(shape):
    images = np.uint8([10, 12, 200]).reshape(3, 1, 1, 1) * np.ones(shape, np.uint8)
    features = Patches.fit(images)(images)
    assert 0 < 10 * torch.dist(*features[:2]) < torch.dist(*features[1:])
    assert Patches.fit(images[[0, 0]])(images).isfinite().all()


def test_the_test_images_do_not_shape_the_features(tmp_path, rng):
    x, y = rng.integers(256, size=(20, 6, 6), dtype=np.uint8), np.arange(20) % 2
    found = []
    for name, test in (("a.npz", x[10:]), ("b.npz", 255 - x[10:])):
        np.savez(tmp_path / name, x_train=x[:10], y_train=y[:10], x_test=test, y_test=y[10:])
        found.append(Images(tmp_path / name, encoder="patches").load(Draw()).x_train)
    assert torch.equal(*found)


def test_a_texture_is_known_wherever_it_lies(cli, rng):
    x, y = rng.normal(0, 0.1, (160, 1, 20, 20)), np.arange(160) % 2
    for image, label in zip(x[:, 0], y, strict=True):
        row, column = rng.integers(17, size=2)
        texture = np.outer([1, -1, 1, -1], [1, 1, 1, 1]) * rng.choice([-1, 1])
        image[row : row + 4, column : column + 4] += texture.T if label else texture
    np.savez("set.npz", x_train=x[:40], y_train=y[:40], x_test=x[40:], y_test=y[40:])
    pixels, patches = (
        cli(f"dataset=images dataset.path=set.npz rho=0.1 dataset.encoder={name}")
        for name in ("pixels", "patches")
    )
    assert 4 * patches.metrics["test_error"] < pixels.metrics["test_error"]
    again = spikecli.load(patches.path).model.predict(x[40:])
    np.testing.assert_allclose(again, patches.table("predictions")[["score_0", "score_1"]])


def test_what_has_no_patches_is_refused(tmp_path, rng):
    np.savez(tmp_path / "flat.npz", x=rng.random((10, 9)), y=np.arange(10) % 2)
    with pytest.raises(InputError, match="flat images"):
        Images(tmp_path / "flat.npz", encoder="patches").load(Draw())
    with pytest.raises(InputError, match="patchs is not allowed"):
        Digits(encoder="patchs", task=Classification()).load(Draw())
