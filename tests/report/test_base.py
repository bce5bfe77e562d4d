import csv

import numpy as np
from plotly import graph_objects

from robot_bridge.report import plots
from robot_bridge.report.plots import MAX_POINTS, figure, line, thin
from robot_bridge.report.spreadsheet import csv_text


def test_thinning_an_hour_keeps_a_one_sample_spike():
    y = np.sin(np.arange(180_001) / 500)
    y[[77_777, 90_000]] = 5, np.nan
    rows = thin(y)
    assert len(rows) <= MAX_POINTS + 2
    assert {0, 77_777, 180_000} <= set(rows)


def test_plotlys_own_classes_accept_every_kind_of_figure_and_encode_it_alike():
    t = np.arange(5, dtype="f4")
    series = [
        plots.line(t, t, "line", dash="dot"),
        plots.band(t, t - 1, t + 1, "band"),
        plots.markers(t, t, "points", plots.RED, interval=(t - 1, t + 1), joined=True),
        plots.bars(list("abcde"), t, "bars", interval=(t - 1, t + 1)),
    ]
    single = figure(series, x="x", y="y", shaded=[(0, 1, "here")], levels={"level": 2}, log_x=True, log_y=True)
    for ours in single, plots.stacked({"upper": series, "lower": series}, shaded={"lower": [(0, 1, "here")]}):
        assert len(graph_objects.Figure(ours).data) == len(ours["data"])
    assert graph_objects.Figure(graph_objects.Scatter(x=t)).to_dict()["data"][0]["x"] == series[0]["x"]


def test_markup_in_a_label_stays_text():
    plot = figure([line([0, 1], [0, 1], "<a href='x'>knee</a>")], y="<b>")
    assert "<" not in str(plot)


def test_text_that_looks_like_a_formula_stays_text():
    text = csv_text(["=1+1", 'a "b", c'], [["@cmd", -1.5]])
    assert list(csv.reader(text.splitlines())) == [["'=1+1", 'a "b", c'], ["'@cmd", "-1.5"]]
