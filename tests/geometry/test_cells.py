import numpy as np
import pytest

from spikecli.geometry.cells import boxes_of, equal_cells


@pytest.mark.parametrize("n", [1000, 70_001])
def test_every_point_is_in_a_cell_and_a_plane_parts_each_pair_of_halves(n):
    x = np.random.default_rng(0).normal(size=(n, 3)) * [1, 2, 3]
    order = equal_cells(x, 6)
    assert np.sort(order.ravel()).tolist() == list(range(order.size))
    boxes = boxes_of(x[order % n])
    assert (boxes[2::2, 1] <= boxes[3::2, 0]).any(axis=1).all()
