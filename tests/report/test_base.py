import csv

import numpy as np

from robot_bridge.report.plots import MAX_POINTS, figure, line, thin
from robot_bridge.report.spreadsheet import write_csv


def test_thinning_an_hour_keeps_a_one_sample_spike():
    y = np.sin(np.arange(180_001) / 500)
    y[[77_777, 90_000]] = 5, np.nan
    rows = thin(y)
    assert len(rows) <= MAX_POINTS + 2
    assert {0, 77_777, 180_000} <= set(rows)


def test_markup_in_a_label_stays_text():
    plot = figure([line([0, 1], [0, 1], "<a href='x'>knee</a>")], y="<b>")
    assert "<" not in str(plot)


def test_text_that_looks_like_a_formula_stays_text(tmp_path):
    path = write_csv(tmp_path / "a.csv", ["=1+1", 'a "b", c'], [["@cmd", -1.5]])
    with path.open(newline="") as file:
        assert list(csv.reader(file)) == [["'=1+1", 'a "b", c'], ["'@cmd", "-1.5"]]
