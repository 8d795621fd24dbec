import pandas as pd

from spikecli.plots.history import draw_history
from spikecli.plots.style import panels


def test_runs_that_stop_early_neither_leave_the_mean_nor_cut_the_axis():
    errors = {"repeat": [0, 0, 1, 1], "epoch": [0, 2, 0, 8], "train_error": [1, 0.5, 1, 0]}
    history, (_, (ax,)) = pd.DataFrame(errors), panels()
    draw_history(ax, history)
    draw_history(ax, history[:2])
    assert ax.lines[0].get_xydata().tolist() == [[0, 1], [2, 0.75], [8, 0.25]]
    assert ax.get_xlim() == (0, 8)
