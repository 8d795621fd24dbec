"""Labels in files, stratified splits and subsets, flips, and synthetic classes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch

from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import (
    Classification,
    File,
    FlipNoise,
    GaussianNoise,
    HeteroscedasticNoise,
    Linear,
    Noise,
    Regression,
    Sphere,
    StudentNoise,
    Synthetic,
)


@pytest.fixture
def labelled(tmp_path):
    """A file whose input is distinct in each row, with these labels."""

    def write(labels, name="data.csv", start=2, **options):
        path = tmp_path / name
        table = pd.DataFrame({"x": np.arange(len(labels)) + start, "kind": labels})
        table.to_parquet(path) if name.endswith("parquet") else table.to_csv(path, index=False)
        return File(path, "kind", **{"task": Classification()} | options)

    return write


@pytest.mark.parametrize(
    ("written", "name", "classes"),
    [
        (["10", "007", "1.10", "-2"], "data.csv", ("-2", "1.10", "007", "10")),
        (["true", "b, c", "Ä", "=1"], "data.csv", ("=1", "b, c", "true", "Ä")),
        ([b"a\0", b" b"], "data.parquet", ("a", "b")),
        ([3.0, 0.5], "data.parquet", ("0.5", "3")),
        (np.float32([0.1, 2]), "data.parquet", ("0.1", "2")),
        ([True, False], "data.parquet", ("False", "True")),
        ([2**60 + 1, 2**60], "data.parquet", (str(2**60), str(2**60 + 1))),
    ],
)
def test_labels_stay_what_was_written(labelled, written, name, classes):
    data = labelled(np.tile(written, 3), name, test_fraction=0).load(Draw())
    assert data.task.classes == classes
    assert data.y_train.sum(dim=1).eq(1).all()
    assert data.task.decode(data.y_train).tolist() == data.train.labels.tolist()


def test_a_mark_of_a_missing_value_is_a_class_only_where_it_suits_the_others(labelled, noted):
    for labels in ["AS", "EU", "NA"], ["mild", "None"], ["+", "-"]:
        assert labelled(labels * 2, test_fraction=0).load(Draw()).task.classes == tuple(labels)
    with noted("line 3, 6"):
        train = labelled(["cat", "NA", "dog"] * 2, test_fraction=0).load(Draw()).train
    assert (train.inputs[:, 0].tolist(), train.labels.tolist()) == (
        [2, 4, 5, 7],
        ["cat", "dog"] * 2,
    )


@pytest.mark.parametrize("labels", [["cat", "Cat", "dog"], ["1", "1.0", "2"]])
def test_two_spellings_are_named(labelled, labels):
    with pytest.warns(SpikeWarning, match=f"{labels[0]!r}, {labels[1]!r}. Labels"):
        assert len(labelled(labels * 3).load(Draw()).task.classes) == 3


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (np.arange(8) / 3, {}, "looks continuous"),
        (np.arange(300) % 30 / 10, {}, "looks continuous"),
        (np.arange(50) ** 2, {}, "looks continuous"),
        ([f"id{row}" for row in range(50)], {}, "names rows"),
        ([f"c{row % 1001}" for row in range(3003)], {}, "limit is 1,000"),
        (["a"] * 5, {}, "one class, 'a'"),
        (["a", "b", "", "a"], {"missing": "refuse"}, "line 4, column 'kind': the cell is empty"),
        (["a", "b"] * 5, {"n_train": 9}, "n_train=9 is more than the 8"),
    ],
)
def test_what_is_no_set_of_classes_is_refused(labelled, labels, options, cause):
    with pytest.raises(InputError, match=cause):
        labelled(labels, **options).load(Draw())


def test_many_whole_numbers_that_repeat_are_classes(labelled):
    assert len(labelled(np.arange(500) % 100).load(Draw()).task.classes) == 100


@pytest.mark.parametrize("labels", [["a", "b"], [True, False], ["1", "2", "many"]])
def test_a_target_of_labels_is_classified_unasked(labelled, labels):
    file = labelled(labels * 3, task=None)
    assert file.known_task == Classification()
    assert set(file.load(Draw()).task.classes) == set(map(str, labels))
    with pytest.raises(InputError, match="task=classify"):
        file.replace(task=Regression()).load(Draw())


def test_a_class_of_the_test_rows_alone_is_named_and_always_wrong(labelled):
    test_path = labelled(["a", "new", "b", "new"], "test.csv", start=50).path
    with pytest.warns(SpikeWarning, match="class 'new', so 2 of the 4"):
        data = labelled(["a", "b"] * 3, test_path=test_path).load(Draw())
    assert data.task.classes == ("a", "b")
    assert data.task.error(data.test.y, data.test) == 0.5


@pytest.mark.parametrize("repeat", range(3))
def test_splits_and_subsets_are_stratified_and_nested(labelled, repeat):
    file, draw = labelled(["a"] * 100 + ["b"] * 50 + ["c"] * 10 + ["d"]), Draw(0, repeat)
    data = file.load(draw)
    assert Counter(data.test.labels) == {"a": 20, "b": 10, "c": 2}
    small, large = (file.replace(n_train=n, n_test=16).load(draw) for n in (4, 65))
    assert Counter(small.train.labels) == dict.fromkeys("abcd", 1)
    assert Counter(large.train.labels) == {"a": 40, "b": 20, "c": 4, "d": 1}
    assert Counter(large.test.labels) == {"a": 10, "b": 5, "c": 1}
    assert set(small.train.origins) < set(large.train.origins) < set(data.train.origins)
    assert large.train.inputs[:, 0].tolist() == list(large.train.origins)  # x is the line.
    assert not file.load(Draw(1, repeat)).test.origins.equals(data.test.origins)


def test_a_subset_of_numbers_defines_its_own_units(labelled):
    file = File(labelled(np.arange(40) ** 0.5).path, "kind", n_train=10, n_test=3)
    data = file.load(Draw())
    assert (len(data.train), len(data.test)) == (10, 3)
    assert data.units.target_mean == pytest.approx(float(data.train.y.mean()))


def test_flips_are_exact_nested_uniform_and_spare_the_test_rows(labelled):
    file = labelled(np.arange(3750) % 3)
    clean = file.load(Draw())
    low, high = (file.replace(noise=FlipNoise(rate)).load(Draw()) for rate in (0.1, 0.6))
    was, moved = clean.train.labels, low.train.labels != clean.train.labels
    assert (moved.sum(), (high.train.labels != was).sum()) == (300, 1800)
    assert (high.train.labels[moved] == low.train.labels[moved]).all()
    assert high.test.y.equal(clean.test.y)
    assert (high.train.clean_labels == was).all()
    pairs = Counter((a, b) for a, b in zip(was, high.train.labels, strict=True) if a != b)
    assert len(pairs) == 6
    assert all(abs(count - 300) < 4 * 300**0.5 for count in pairs.values())


@dataclass(frozen=True)
class Skewed(Noise):
    def standard(self, m, rng):
        return rng.exponential(size=m) - 1


@pytest.mark.parametrize(
    "noise", [GaussianNoise(), HeteroscedasticNoise(2), StudentNoise(df=3), Skewed(), FlipNoise()]
)
def test_the_excess_error_is_the_counted_error_less_that_of_bayes(noise):
    data = Synthetic(Sphere(2), Linear(), noise, 10, 40_000, Classification()).load(Draw())
    task, test = data.task, data.test
    scores = torch.column_stack([torch.full((len(test),), 0.4), test.inputs[:, 0]])
    bayes, margin = task.baselines(data.train, test)["bayes_error"], 4 * 0.5 / len(test) ** 0.5
    assert task.error(test.truth, test) == pytest.approx(bayes, abs=margin)
    assert task.error(scores, test) - bayes == pytest.approx(task.excess(scores, test), abs=margin)
    assert (bayes == 0) == isinstance(noise, FlipNoise)
    assert (data.train.clean_labels == np.where(data.train.inputs[:, 0] > 0, "1", "-1")).all()
