import numpy as np
import pytest
import torch

from spikecli.data.conformal import Conformal


@pytest.mark.parametrize("columns", [2, 10, 50])
def test_a_new_label_at_a_training_input_is_covered(columns):
    rng = np.random.default_rng(columns)
    x = torch.from_numpy(rng.random((600, columns)))
    # A fit errs more at remote inputs, so the scale leans on the distance to the nearest row.
    gaps = torch.cdist(x, x).fill_diagonal_(9).amin(dim=1, keepdim=True)
    noise = torch.from_numpy(rng.normal(size=(600, 1)))
    residuals = noise * (1 + 0.2 * (gaps - gaps.min()) / gaps.std())
    conformal = Conformal(x, 0 * noise, residuals, torch.arange(600))
    widths, _ = conformal.half_widths(x, 0 * noise, 0.95)
    assert (noise.roll(1).abs() <= widths).double().mean() > 0.92


def test_the_scales_of_very_many_training_rows_follow_the_noise():
    rng = np.random.default_rng(0)
    x, groups = torch.from_numpy(rng.random((30_000, 2))), torch.arange(30_000)
    deviations = 1 + 4 * (x[:, :1] - x[:, 1:]).abs()  # No single input tells it.
    residuals = deviations * torch.from_numpy(rng.normal(size=(30_000, 1)))
    signal = torch.zeros_like(residuals)
    scales = Conformal.of(x, signal, residuals, groups).training_scales(x, signal, groups)
    assert (scales / deviations).log().std() < 0.5 * deviations.log().std()


def test_among_very_many_rows_none_is_near_to_its_own_group():
    rng = np.random.default_rng(0)
    x = torch.from_numpy(rng.random((200, 5)))
    gaps = torch.cdist(x, x).fill_diagonal_(9).amin(dim=1, keepdim=True)
    residuals, groups = (
        gaps * torch.from_numpy(rng.choice([-1.0, 1.0], (200, 1))),
        torch.arange(200),
    )
    conformal = Conformal(x, 0 * gaps, residuals, groups)
    few, many = (
        conformal.training_scales(x[rows], 0 * gaps[rows], groups[rows])
        for rows in (groups, groups.repeat(11))
    )
    torch.testing.assert_close(many[:200], few)
