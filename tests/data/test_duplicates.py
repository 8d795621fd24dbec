import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spikecli.data.duplicates import distinct_rows

CELLS = st.sampled_from([0.0, -0.0, 5e-324, 1.0, -2.5])


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12))
def test_equal_rows_are_numbered_in_order_of_appearance(rows):
    distinct = list(dict.fromkeys(rows))
    first, places = distinct_rows(np.array(rows))
    assert list(first) == [rows.index(row) for row in distinct]
    assert list(places) == [distinct.index(row) for row in rows]


def test_rows_that_share_a_hash_by_chance_stay_apart(monkeypatch):
    monkeypatch.setattr("spikecli.data.duplicates._hashes", lambda x: np.zeros(len(x), np.uint64))
    first, places = distinct_rows(np.array([[1.0, 3], [1, 2], [1, 3]]))
    assert (list(first), list(places)) == ([0, 1], [0, 1, 0])
