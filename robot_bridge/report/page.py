"""One self-contained HTML page, which opens with no network."""

import math
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from robot_bridge.report.flags import with_flags


def page_text(template: str, **context: Any) -> str:
    """The HTML of `templates/<template>`, which extends `base.html.j2`. Every value in `context` is escaped."""
    plotly = Markup(files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"))
    return _environment().get_template(template).render(plotly=plotly, **context)


def significant(value: float | None, digits: int = 3) -> str:
    """A number for people: this many significant digits, and never an exponent."""
    if value is None or not math.isfinite(value):
        return "–"
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:.{min(max(decimals, 0), 6)}f}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("robot_bridge.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["significant"] = significant
    environment.filters["argument"] = lambda name: with_flags(f"`{name}`").strip("`")
    environment.filters["percent"] = lambda share: "–" if share is None else f"{100 * share:.0f} %"
    return environment
