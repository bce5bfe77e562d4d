"""Figures for plotly.js, in Plotly's documented form of plain dicts.

Plotly's classes would only check these same dicts, and add 0.15 s to an identification's report. So the check is made
once, in the tests, and the package is needed at run time only for its copy of plotly.js.
"""

import base64
import html
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from robot_bridge.types import Array

Series: TypeAlias = dict[str, Any]
"""One line, band or set of points, which Plotly calls a trace."""
Figure: TypeAlias = dict[str, Any]
"""The `data` and `layout` of one plot, for the page's `ui.plot`."""
Values: TypeAlias = Array | Sequence[float] | Sequence[str]
Span: TypeAlias = tuple[float, float, str]
"""A stretch of the x axis to shade, with its label."""

MAX_POINTS = 6000
MAX_SPANS = 200
MARGINS = {"l": 60, "r": 16, "t": 36, "b": 44}  # Pixels
MARGIN_HEIGHT = MARGINS["t"] + MARGINS["b"]
PANEL_SHARE = 0.88  # Of its slot in a stack. The rest is the gap to the next.
INK, GREY, GRID = "#1c2430", "#8b95a3", "#e8ebf0"
BLUE, ORANGE, GREEN, RED = "#1769d1", "#e07b12", "#16875a", "#cc3333"
PALETTE = (BLUE, ORANGE, GREEN, "#8a4fc7", RED, "#0e9aa7", "#a67c00", "#c9479b")


def line(
    x: Values, y: Values, name: str, colour: str | None = None, *, dash: str = "solid", points: int = MAX_POINTS
) -> Series:
    """A line of at most about `points` points, which keeps the peaks of a longer one."""
    rows = thin(np.asarray(y, float), points)
    style = {"color": colour, "dash": dash, "width": 1.5}
    return _series(np.asarray(x)[rows], np.asarray(y)[rows], name, mode="lines", line=style)


def band(x: Array, low: Array, high: Array, name: str, colour: str = BLUE, *, points: int = MAX_POINTS) -> Series:
    """The area between two lines. Thinning only ever widens it."""
    starts = np.arange(0, len(x), _stretch(len(x), points))
    x, low, high = x[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
    outline = {"mode": "lines", "fill": "toself", "line": {"width": 0}, "hoverinfo": "skip"}
    return _series(np.r_[x, x[::-1]], np.r_[high, low[::-1]], name, fillcolor=_faded(colour, 0.25), **outline)


def markers(
    x: Values,
    y: Values,
    name: str,
    colour: str | None = None,
    *,
    interval: tuple[Values, Values] | None = None,
    joined: bool = False,
) -> Series:
    """Points, with the low and high ends of each `y` as error bars."""
    mode = "lines+markers" if joined else "markers"
    return _series(x, y, name, mode=mode, marker={"color": colour, "size": 8}, **_error_bars(y, interval))


def bars(
    x: Values, y: Values, name: str, colour: str | None = None, *, interval: tuple[Values, Values] | None = None
) -> Series:
    """Bars, with the low and high ends of each `y` as error bars."""
    return _series(x, y, name, type="bar", marker={"color": colour}, **_error_bars(y, interval))


def figure(
    series: Sequence[Series],
    *,
    x: str = "",
    y: str = "",
    height: int = 320,
    shaded: Sequence[Span] = (),
    levels: Mapping[str, float] | None = None,
    log_x: bool = False,
    log_y: bool = False,
    legend: bool = True,
) -> Figure:
    """One plot. `x` and `y` are the axes' titles, and `levels` are labelled horizontal lines."""
    result = stacked({y: series}, x=x, panel_height=height - MARGIN_HEIGHT, shaded={y: shaded})
    layout = result["layout"]
    layout["showlegend"] &= legend
    layout["shapes"] += [_level(label, value) for label, value in (levels or {}).items()]
    for axis, logarithmic in (("xaxis", log_x), ("yaxis", log_y)):
        if logarithmic:
            layout[axis]["type"] = "log"
    return result


def stacked(
    panels: Mapping[str, Sequence[Series]],
    *,
    x: str = "",
    panel_height: int = 150,
    shaded: Mapping[str, Sequence[Span]] | None = None,
) -> Figure:
    """Plots that zoom together along x, by y title. Series with one name share a colour and a legend entry."""
    axis = {"gridcolor": GRID, "zerolinecolor": GRID, "automargin": True}
    layout = _layout(MARGIN_HEIGHT + panel_height * len(panels))
    data: list[Series] = []
    colours: dict[str, str] = {}
    reference = "y"
    for index, (title, panel) in enumerate(panels.items()):
        suffix = str(index + 1) if index else ""
        reference, top = f"y{suffix}", 1 - index / len(panels)
        domain = [max(top - (PANEL_SHARE if len(panels) > 1 else 1) / len(panels), 0), top]
        layout[f"yaxis{suffix}"] = axis | {"title": {"text": _text(title), "font": {"size": 12}}, "domain": domain}
        layout["shapes"] += [_shade(span, reference) for span in (shaded or {}).get(title, ())[:MAX_SPANS]]
        data += [_styled(series, reference, colours) for series in panel]
    layout["xaxis"] = axis | {"title": {"text": _text(x)}, "anchor": reference}
    if any(isinstance(series["x"], list) for series in data):
        layout["xaxis"]["type"] = "category"
    layout["showlegend"] = len(colours) > 1
    return {"data": data, "layout": layout}


def thin(y: Array, points: int = MAX_POINTS) -> Array:
    """Rows that draw the same outline as `y`: the lowest and highest of each of `points` / 2 stretches."""
    if len(y) <= points:
        return np.arange(len(y))
    size = _stretch(len(y), points)
    stretches = np.pad(y, (0, -len(y) % size), "edge").reshape(-1, size)
    lost = np.isnan(stretches)
    extremes = np.where(lost, np.inf, stretches).argmin(axis=1), np.where(lost, -np.inf, stretches).argmax(axis=1)
    rows = np.array(extremes) + size * np.arange(len(stretches))
    return np.unique(np.r_[0, rows.ravel().clip(max=len(y) - 1), len(y) - 1])


def _stretch(rows: int, points: int) -> int:
    """How many rows are drawn as one low and one high point."""
    return math.ceil(2 * rows / points)


def _series(x: Values, y: Values, name: str, **style: Any) -> Series:
    return {"type": "scatter", "x": _encoded(x), "y": _encoded(y), "name": _text(name), **style}


def _encoded(values: Values) -> list[str] | dict[str, str]:
    """Numbers go as one of Plotly's typed arrays, which is much smaller than their text."""
    array = np.asarray(values)
    if array.dtype.kind in "US":
        return [_text(value) for value in array.tolist()]
    return {"dtype": "f4", "bdata": base64.b64encode(array.astype("<f4").tobytes()).decode()}


def _text(text: str) -> str:
    """Plotly renders a subset of HTML in its labels."""
    return html.escape(text, quote=False)


def _error_bars(y: Values, interval: tuple[Values, Values] | None) -> Series:
    if interval is None:
        return {}
    value, low, high = (np.asarray(values, float) for values in (y, *interval))
    return {"error_y": {"array": _encoded(high - value), "arrayminus": _encoded(value - low), "thickness": 1.2}}


def _styled(series: Series, axis: str, colours: dict[str, str]) -> Series:
    name, first = series["name"], series["name"] not in colours
    part = "marker" if "marker" in series else "line"
    colour = series[part].get("color") or colours.get(name) or PALETTE[len(colours) % len(PALETTE)]
    colours.setdefault(name, colour)
    return series | {part: series[part] | {"color": colour}, "yaxis": axis, "legendgroup": name, "showlegend": first}


def _layout(height: int) -> dict[str, Any]:
    return {
        "height": height,
        "margin": MARGINS,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hovermode": "x",
        "shapes": [],
    }


def _shade(span: Span, axis: str) -> dict[str, Any]:
    start, end, label = span
    place = {"type": "rect", "x0": float(start), "x1": float(end), "yref": f"{axis} domain", "y0": 0, "y1": 1}
    caption = {"text": _text(label), "textposition": "top left", "font": {"size": 10, "color": RED}}
    return place | {"fillcolor": _faded(RED, 0.12), "line": {"width": 0}, "layer": "below", "label": caption}


def _level(label: str, value: float) -> dict[str, Any]:
    place = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": float(value), "y1": float(value)}
    caption = {"text": _text(label), "textposition": "end", "font": {"size": 11, "color": GREY}}
    return place | {"line": {"color": GREY, "dash": "dash", "width": 1}, "label": caption}


def _faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return f"rgba({red},{green},{blue},{opacity})"
