import json
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest
import torch

from spikecli.core.checks import Count, Positive
from spikecli.core.errors import InputError, SettingError
from spikecli.core.parts import Part
from spikecli.core.seeds import Draw
from spikecli.core.storage import load_part, save_part
from spikecli.kernels import Kernel, Laplace, Matern, Spike


@dataclass(frozen=True)
class Example(Part):
    size: Count = 1
    width: Positive | Literal["auto"] = "auto"
    sizes: tuple[Count, ...] = ()


def test_values_take_their_annotated_type():
    part = Example(1e4, 2, [1.0, 2])
    assert part == Example(10_000, 2.0, (1, 2))
    assert [type(part.size), type(part.width), type(part.sizes[0])] == [int, float, int]


@pytest.mark.parametrize("size", [0, 1.5, True, "3", None, float("nan"), float("inf")])
def test_a_bad_value_is_refused(size):
    with pytest.raises(SettingError, match="must be a whole number that is 1 or more"):
        Example(size)


def test_a_refusal_lists_every_alternative():
    with pytest.raises(SettingError, match=r"width=atuo .* a positive number or 'auto'"):
        Example(width="atuo")


def test_a_part_survives_saving(tmp_path):
    kernel = Matern(0.3, nu=0.7) + 0.1 * Spike(Laplace(1e-12))
    save_part(kernel, tmp_path / "kernel.npz")
    assert load_part(tmp_path / "kernel.npz", Kernel) == kernel


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"format_version": 99, "part": None}, "Upgrade spikecli"),
        ({"format_version": 1, "part": {"class": "builtins.dict", "arguments": {}}}, "subclass"),
    ],
)
def test_only_known_formats_and_parts_are_loaded(tmp_path, description, message):
    np.savez(tmp_path / "model.npz", description=json.dumps(description))
    with pytest.raises(InputError, match=message):
        load_part(tmp_path / "model.npz", Kernel)


def test_a_cut_off_file_is_named(tmp_path):
    save_part(Laplace(), tmp_path / "model.npz")
    (tmp_path / "model.npz").write_bytes((tmp_path / "model.npz").read_bytes()[:100])
    with pytest.raises(InputError, match=r"model\.npz is not a saved spikecli model"):
        load_part(tmp_path / "model.npz", Kernel, torch.device("cpu"))


def test_streams_differ_by_seed_repeat_and_purpose():
    streams = [(Draw(0, 0), "a"), (Draw(0, 1), "a"), (Draw(1, 0), "a"), (Draw(0, 0), "b")]
    assert len({draw.rng(purpose).random() for draw, purpose in streams}) == 4
    assert Draw(3, 2).rng("a").random() == Draw(3, 2).rng("a").random()
