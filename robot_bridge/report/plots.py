"""Plotly figures as plain JSON, since importing Plotly's own classes takes longer than making a report."""

import base64
import html
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from robot_bridge.types import Array

Trace: TypeAlias = dict[str, Any]
Figure: TypeAlias = dict[str, Any]
Values: TypeAlias = Array | Sequence[float] | Sequence[str]
Span: TypeAlias = tuple[float, float, str]
"""A stretch of the x axis to shade, with its label."""

MAX_POINTS = 6000
MAX_SPANS = 200
INK, GREY, GRID = "#1c2430", "#8b95a3", "#e8ebf0"
BLUE, ORANGE, GREEN, RED = "#1769d1", "#e07b12", "#16875a", "#cc3333"
PALETTE = (BLUE, ORANGE, GREEN, "#8a4fc7", RED, "#0e9aa7", "#a67c00", "#c9479b")


def line(
    x: Values, y: Values, name: str, colour: str | None = None, *, dash: str = "solid", points: int = MAX_POINTS
) -> Trace:
    """A line of at most about `points` points, which keeps the peaks of a longer one."""
    rows = thin(np.asarray(y, float), points)
    style = {"color": colour, "dash": dash, "width": 1.5}
    return _trace(np.asarray(x)[rows], np.asarray(y)[rows], name, mode="lines", line=style)


def band(x: Array, low: Array, high: Array, name: str, colour: str = BLUE, *, points: int = MAX_POINTS) -> Trace:
    """The area between two lines. Thinning only ever widens it."""
    starts = np.arange(0, len(x), -(-2 * len(x) // points))
    x, low, high = x[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
    outline = {"mode": "lines", "fill": "toself", "line": {"width": 0}, "hoverinfo": "skip"}
    return _trace(np.r_[x, x[::-1]], np.r_[high, low[::-1]], name, fillcolor=_faded(colour, 0.25), **outline)


def markers(
    x: Values,
    y: Values,
    name: str,
    colour: str | None = None,
    *,
    interval: tuple[Values, Values] | None = None,
    joined: bool = False,
) -> Trace:
    """Points, with the low and high ends of each `y` as error bars."""
    mode = "lines+markers" if joined else "markers"
    return _trace(x, y, name, mode=mode, marker={"color": colour, "size": 8}, **_error_bars(y, interval))


def bars(
    x: Values, y: Values, name: str, colour: str | None = None, *, interval: tuple[Values, Values] | None = None
) -> Trace:
    return _trace(x, y, name, type="bar", marker={"color": colour}, **_error_bars(y, interval))


def figure(
    traces: Sequence[Trace],
    *,
    x: str = "",
    y: str = "",
    height: int = 320,
    shaded: Sequence[Span] = (),
    levels: Mapping[str, float] | None = None,
    log_x: bool = False,
    log_y: bool = False,
) -> Figure:
    """One plot. `x` and `y` are the axes' titles, and `levels` are labelled horizontal lines."""
    result = stacked({y: traces}, x=x, panel_height=height - 80, shaded={y: shaded})
    layout = result["layout"]
    layout["shapes"] += [_level(label, value) for label, value in (levels or {}).items()]
    for axis, logarithmic in (("xaxis", log_x), ("yaxis", log_y)):
        if logarithmic:
            layout[axis]["type"] = "log"
    return result


def stacked(
    panels: Mapping[str, Sequence[Trace]],
    *,
    x: str = "",
    panel_height: int = 150,
    shaded: Mapping[str, Sequence[Span]] | None = None,
) -> Figure:
    """Plots that zoom together along x, by y title. Traces with one name share a colour and a legend entry."""
    axis = {"gridcolor": GRID, "zerolinecolor": GRID, "automargin": True}
    layout = _layout(80 + panel_height * len(panels))
    data: list[Trace] = []
    colours: dict[str, str] = {}
    reference = "y"
    for index, (title, traces) in enumerate(panels.items()):
        suffix = str(index + 1) if index else ""
        reference, top = f"y{suffix}", 1 - index / len(panels)
        domain = [max(top - (0.88 if len(panels) > 1 else 1) / len(panels), 0), top]
        layout[f"yaxis{suffix}"] = axis | {"title": {"text": _text(title), "font": {"size": 12}}, "domain": domain}
        layout["shapes"] += [_shade(span, reference) for span in (shaded or {}).get(title, ())[:MAX_SPANS]]
        data += [_styled(trace, reference, colours) for trace in traces]
    layout["xaxis"] = axis | {"title": {"text": _text(x)}, "anchor": reference}
    if any(isinstance(trace["x"], list) for trace in data):
        layout["xaxis"]["type"] = "category"
    layout["showlegend"] = len(colours) > 1
    return {"data": data, "layout": layout}


def thin(y: Array, points: int = MAX_POINTS) -> Array:
    """Rows that draw the same outline as `y`: the lowest and highest of each of `points` / 2 stretches."""
    if len(y) <= points:
        return np.arange(len(y))
    size = -(-2 * len(y) // points)
    stretches = np.pad(y, (0, -len(y) % size), "edge").reshape(-1, size)
    lost = np.isnan(stretches)
    extremes = np.where(lost, np.inf, stretches).argmin(axis=1), np.where(lost, -np.inf, stretches).argmax(axis=1)
    rows = np.array(extremes) + size * np.arange(len(stretches))
    return np.unique(np.r_[0, rows.ravel().clip(max=len(y) - 1), len(y) - 1])


def _trace(x: Values, y: Values, name: str, **style: Any) -> Trace:
    return {"type": "scatter", "x": _encoded(x), "y": _encoded(y), "name": _text(name), **style}


def _encoded(values: Values) -> list[str] | dict[str, str]:
    array = np.asarray(values)
    if array.dtype.kind in "US":
        return [_text(value) for value in array.tolist()]
    return {"dtype": "f4", "bdata": base64.b64encode(array.astype("<f4").tobytes()).decode()}


def _text(text: str) -> str:
    """Plotly renders a subset of HTML in its labels."""
    return html.escape(text, quote=False)


def _error_bars(y: Values, interval: tuple[Values, Values] | None) -> Trace:
    if interval is None:
        return {}
    value, low, high = (np.asarray(values, float) for values in (y, *interval))
    return {"error_y": {"array": _encoded(high - value), "arrayminus": _encoded(value - low), "thickness": 1.2}}


def _styled(trace: Trace, axis: str, colours: dict[str, str]) -> Trace:
    name, first = trace["name"], trace["name"] not in colours
    part = "marker" if "marker" in trace else "line"
    colour = trace[part].get("color") or colours.get(name) or PALETTE[len(colours) % len(PALETTE)]
    colours.setdefault(name, colour)
    return trace | {part: trace[part] | {"color": colour}, "yaxis": axis, "legendgroup": name, "showlegend": first}


def _layout(height: int) -> dict[str, Any]:
    return {
        "height": height,
        "margin": {"l": 60, "r": 16, "t": 36, "b": 44},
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
