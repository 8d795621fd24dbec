import numpy as np
import pandas as pd

from spikecli.runs.files import read_table, write_table


def test_a_table_reads_back_to_the_last_bit(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)) * [1, 1e-3, 1e200])
    write_table(tmp_path / "table.csv", table)
    np.testing.assert_array_equal(read_table(tmp_path / "table.csv"), table)
