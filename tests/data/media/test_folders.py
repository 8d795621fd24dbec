import os
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import spikecli
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import Images, Regression
from spikecli.data.embeddings.pictures import open_picture
from spikecli.data.images import thumbnails
from spikecli.runs.record import file_hash


def load(path, **options):
    return Images(path, **options).load(Draw())


def names(rows):
    return rows.identifiers["file"].tolist()


def test_each_row_has_the_pixels_the_class_and_the_name_of_its_file(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(6, 5, 4, 3), dtype=np.uint8)
    files = ["007/a.png", "007/b.PNG", "007/deep/c.bmp", "7b/a.png", "7b/z.png", "7b/é f.tif"]
    for name, image in zip(files, pixels, strict=True):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)
    for junk in ("README.txt", "007/Thumbs.db", "007/._a.png", "__MACOSX/007/a.png", ".git/x.png"):
        (tmp_path / junk).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / junk).write_text("no picture")
    (tmp_path / "007" / "loop").symlink_to(tmp_path)
    data = load(tmp_path, test_fraction=0)
    assert names(data.train) == files
    assert data.train.labels.tolist() == ["007"] * 3 + ["7b"] * 3
    assert data.units.encoder.shape == (5, 4, 3)
    np.testing.assert_array_equal(data.x_train, pixels.reshape(6, -1) / 255)
    np.testing.assert_array_equal(thumbnails(data, [4, 1])[:, :, :4], pixels[[4, 1]])


@pytest.mark.parametrize(
    ("parts", "tested"),
    [
        (["train", "test"], "test"),
        (["Training", "Validation"], "Validation"),
        (["train", "val", "test"], "test"),
        (["set/train", "set/test"], "set/test"),
    ],
)
def test_the_test_part_is_found(tmp_path, stripes, parts, tested):
    for part in parts:
        stripes(tmp_path / part, 3)
    data = load(tmp_path)
    assert {name.rsplit("/", 2)[0] for name in names(data.train)} == {parts[0]}
    assert {name.rsplit("/", 2)[0] for name in names(data.test)} == {tested}
    assert data.task.classes == ("across", "down")


def test_a_class_may_be_named_train(tmp_path, stripes):
    stripes(tmp_path, 3, ("bus", "train", "car"))
    assert load(tmp_path).task.classes == ("bus", "car", "train")


def test_test_pictures_outside_class_folders_are_predicted(tmp_path, stripes):
    stripes(tmp_path / "train", 3)
    stripes(tmp_path, 2, ["test"])
    assert names(load(tmp_path).unlabelled) == ["test/00.png", "test/01.jpg"]
    with pytest.raises(InputError, match=r"have no labels.*folder for each class"):
        load(tmp_path / "test")


def test_folders_may_be_numbers_to_predict(tmp_path, stripes):
    stripes(tmp_path, 2, ("1.5", "20"))
    assert load(tmp_path, task=Regression(), test_fraction=0).train.y.tolist() == [1.5, 1.5, 20, 20]
    stripes(tmp_path, 1, ["old"])
    with pytest.raises(InputError, match="numbers as the folders' names"):
        load(tmp_path, task=Regression())


@pytest.mark.parametrize(
    ("image", "suffix", "expected"),
    [
        (Image.new("1", (3, 2), 1), "png", 255),
        (Image.new("I;16", (3, 2), 100 * 257), "png", 100),
        (Image.new("F", (3, 2), 0.2), "tif", 51),
        (Image.new("LA", (3, 2), (0, 0)), "png", 255),
        (Image.new("RGBA", (3, 2), (255, 0, 0, 51)), "png", (255, 204, 204)),
        (Image.new("RGB", (3, 2), (0, 0, 255)).convert("P"), "gif", (0, 0, 255)),
        (Image.new("CMYK", (3, 2), (255, 0, 0, 0)), "jpg", (0, 255, 255)),
    ],
)
def test_each_mode_gives_the_colour_that_one_sees(tmp_path, image, suffix, expected):
    image.save(tmp_path / f"a.{suffix}")
    assert open_picture(tmp_path / f"a.{suffix}").getpixel((0, 0)) == expected


def test_a_photo_is_turned_upright_and_shrunk(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name, level in (("a", 10), ("b", 200)):
        (tmp_path / name).mkdir()
        Image.new("L", (1200, 600), level).save(tmp_path / name / "photo.jpg", exif=exif)
    assert load(tmp_path, test_fraction=0).units.encoder.shape == (64, 32)


def png_of_size(width, height):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT") + chunk(b"IEND")


@pytest.mark.parametrize("encoder", [None, "patches"])
def test_all_broken_and_enormous_pictures_are_named_together(tmp_path, stripes, encoder):
    paths = stripes(tmp_path, 4)
    paths[0].write_bytes(paths[0].read_bytes()[:100])
    paths[1].write_bytes(b"")
    paths[2].write_bytes(png_of_size(9000, 9000))
    paths[3].write_bytes(png_of_size(10**5, 10**5))
    paths[4].write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    paths[5].unlink()
    paths[5].symlink_to("gone.jpg")
    with pytest.raises(InputError, match="6 of 8 pictures") as refusal:
        load(tmp_path, encoder=encoder)
    faults = ["is damaged", "is no picture", "has more", "has more", "is no picture", "does not"]
    for path, fault in zip(paths, faults, strict=False):
        assert f"{path} {fault}" in str(refusal.value)


def test_pictures_of_other_formats_are_not_dropped_in_silence(tmp_path, stripes):
    stripes(tmp_path, 3)
    (tmp_path / "down" / "a.HEIC").touch()
    with pytest.warns(SpikeWarning, match="1 .HEIC"):
        load(tmp_path)


@pytest.mark.parametrize("encoder", [None, "patches"])
def test_copies_stay_together_or_are_counted(tmp_path, stripes, encoder):
    first = stripes(tmp_path / "train", 3)[0]
    Image.open(first).save(first.with_name("copy.bmp"))
    data = load(tmp_path, test_fraction=0, encoder=encoder)
    assert data.train.groups.tolist() == [0, 1, 2, 0, 3, 4, 5]
    assert torch.equal(data.x_train[0], data.x_train[3])
    shutil.copy(first, stripes(tmp_path / "test", 1)[0])
    with pytest.warns(SpikeWarning, match="1 of the 2 test images repeat.*test/across/00.png"):
        load(tmp_path, encoder=encoder)


def test_a_folders_hash_follows_its_labels(tmp_path, stripes):
    last = stripes(tmp_path, 2, ["a"])[-1]
    before = file_hash(tmp_path)
    (tmp_path / "b").mkdir()
    last.rename(tmp_path / "b" / last.name)
    assert file_hash(tmp_path) != before


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ["null", "patches"])
def test_a_folder_alone_finds_its_wrong_label_and_predicts_new_files(cli, stripes, encoder):
    paths = stripes(folder := Path("my pictures"), 30)
    paths[0].rename(folder / os.fsdecode(b"down/wrong\xff.png"))
    fit = cli(f"'dataset.path=my pictures' dataset.encoder={encoder} dataset.test_fraction=0 rho=1")
    assert fit.metrics["train_error"] == 0
    assert fit.table("suspects")["file"][0] == "down/wrong\\xff.png"
    shutil.rmtree(folder)

    new = stripes(folder.with_name("new") / "monday", 3)
    labels = [path.parent.name for path in new]
    scored = cli(f"experiment=predict source={fit.path} dataset.path=new/monday")
    assert scored.metrics["test_error"] == 0
    assert scored.table("predictions").columns[:2].tolist() == ["file", "y"]
    one = cli(f"experiment=predict source={fit.path} dataset.path={new[-1]}")
    assert one.table("predictions")[["file", "prediction"]].values.tolist() == [["02.png", "down"]]
    new[0].parent.rename("new/tuesday")
    unlabelled = cli(f"experiment=predict source={fit.path} dataset.path=new/tuesday")
    assert unlabelled.metrics["test_error"] is None

    model, new = spikecli.load(fit.path).model, stripes(folder, 3)
    assert model.classify(new).tolist() == labels
    assert model.classify(str(new[0])).tolist() == labels[:1]
    assert torch.equal(model.predict([Image.open(path) for path in new]), model.predict(new))
