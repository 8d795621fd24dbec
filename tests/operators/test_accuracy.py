"""What the fast paths may leave out, and what they must sum again."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from spikecli.geometry.points import Points
from spikecli.kernels import Gaussian, Laplace, Radial, Spike
from spikecli.kernels.structure import reach_of
from spikecli.operators import Operator, Request, offer_for, operator_for, sparse
from spikecli.operators.composed import Checked, WeightedSum
from spikecli.operators.fused.tables import DOUBLE, tabulate

DECADES = 20 * math.log(10)


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def ring(r, radius, width):
    return (((r - radius) / width).square()).neg().exp()


@pytest.mark.parametrize("height", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize(
    ("kernel", "reach"),
    [(Laplace(1e-3), 1e-3 * DECADES), (Gaussian(1e-24), math.sqrt(1e-24 * DECADES))],
    ids=str,
)
def test_a_profile_reaches_to_1e_minus_20_of_its_peak(kernel, reach, height):
    found = reach_of(lambda r: height * kernel.profile(r), extent=2.0)
    assert found == pytest.approx(reach, rel=1e-12, abs=0)


def test_a_profile_reaches_past_its_last_rise():
    found = reach_of(lambda r: ring(r, 0, 0.01) + ring(r, 1, 0.01), extent=2.0)
    assert found == pytest.approx(1 + 0.01 * math.sqrt(DECADES), rel=1e-12, abs=0)


def test_a_sparse_matrix_keeps_entries_down_to_1e_minus_20(fast_paths):
    """Coefficients of opposite signs can be so large that such entries count."""
    z, entries = normal(600, 3), torch.logspace(-1, -19, 19, dtype=torch.float64)
    x = z.clone()
    x[:19, 0] -= 1e-6 * entries.log()
    found = sparse.offer(Laplace(1e-6), Request(Points(x), Points(z))).build().dense()
    # A coordinate near 1 is rounded by 2e-16, which is 2e-10 of the bandwidth.
    torch.testing.assert_close(found.diagonal()[:19], entries, rtol=1e-9, atol=0)


def test_a_rise_between_the_scans_steps_is_found_at_the_points_own_distances(fast_paths):
    @dataclass(frozen=True)
    class Echo(Radial):
        def profile(self, r):
            return ring(r, 0, 1e-9) + ring(r, 3, 1e-9) / 2

    x = Points(torch.arange(40, dtype=torch.float64)[:, None])
    assert reach_of(Echo().profile, 64.0) < 1
    found = operator_for(Echo(), Request(x, x)).dense()
    assert torch.equal(found, Echo()(x.values, x.values))


@pytest.mark.slow
def test_a_sparse_spike_has_its_height_and_the_pairs_of_its_own_rows(fast_paths):
    kernel, z = Laplace() + 3 * Spike(Laplace(1e-9)), Points(normal(600, 3))
    for x in (z, Points(z.values.flip(0)), Points(z.values.roll(1, 0))):
        request = Request(x, z, columns=0, products=50)
        assert offer_for(kernel, request).name.endswith("+sparse")
        found = operator_for(kernel, request).dense()
        torch.testing.assert_close(found, kernel(x.values, z.values), rtol=1e-13, atol=0)


def test_a_table_is_refused_where_it_misses_its_tolerance():
    """Polynomials miss a kink by about its slope times a piece's width, here 1e-11."""

    def kinked(slope):
        return tabulate(lambda s: (-s).exp() + slope * (s - 0.37).abs(), 1.0, *DOUBLE)

    assert kinked(0) is not None
    assert kinked(1e-7) is None


class Rough(Operator):
    """It errs by 1e-3 in each entry of a product, and says so."""

    def matmul(self, coefficients):
        return self.dense() @ coefficients + 1e-3

    def error(self, coefficients):
        return coefficients.new_full(coefficients.shape[1:], 1e-3)


def test_a_sums_error_grows_with_its_weights():
    x, c = Points(normal(5, 2)), normal(5, 1)
    rough = Rough(Laplace(), Request(x, x))
    total = WeightedSum(Laplace(), rough.request, [(100.0, rough), (3.0, rough)])
    missed = (total.matmul(c) - 103 * Laplace()(x.values, x.values) @ c).abs().amax(dim=0)
    torch.testing.assert_close(total.error(c), missed, rtol=1e-9, atol=0)


def test_a_row_is_summed_again_if_any_of_its_columns_is_in_doubt():
    x, c = Points(normal(5, 2)), torch.tensor([[1e9, 1.0]] * 5, dtype=torch.float64)
    request = Request(x, x, columns=2)

    def exact(rows):
        return operator_for(Laplace(), Request(Points(x.values[rows]), x, accuracy=0))

    found = Checked(Rough(Laplace(), request), request, exact).matmul(c)
    torch.testing.assert_close(found, Laplace()(x.values, x.values) @ c, rtol=1e-7, atol=0)
