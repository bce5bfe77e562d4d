"""A width study as a table and a page."""

from robot_bridge.evaluate.widths import WidthRow
from robot_bridge.report import plots
from robot_bridge.report.page import page_text, significant
from robot_bridge.report.table import ResultTable
from robot_bridge.tune.study import TuneResult

MOST_GAIN_COLUMNS = 4
ON_NOMINAL, ON_UNSEEN = "best-estimate robot", "test robots"
HOW_TO_READ = (
    "Range width says how wide the ranges are while tuning: 0 varies nothing, and 1 is a profile's own. "
    "Each tuning is then tested on simulated robots that it has not met."
)


def tables(result: TuneResult) -> list[ResultTable]:
    """What the terminal and the page both show."""
    seeds = len(result.runs) // len(result.rows)
    found = [_table("Tuned" if seeds == 1 else f"Tuned, medians of {seeds} seeds", _compared(result), HOW_TO_READ)]
    if result.policy and seeds > 1:
        found.append(_table(f"The policy written: seed {result.recommended.seed}, the median", [result.recommended]))
    return [*found, _table("The published gains", result.published)] if result.published else found


def conclusion(result: TuneResult) -> str:
    """The figures of the recommended tuning, in one sentence."""
    best = result.recommended
    others = {"untuned": result.untuned, "with nothing varied": result.baseline}
    against = "".join(
        f" ({how}: {row.successes}, with {row.unseen_error_deg:.2f}°)" for how, row in others.items() if row
    )
    return (
        f"It passes on {best.successes} of {best.plants} simulated robots, "
        f"with {best.unseen_error_deg:.2f}° of tracking error{against}."
    )


def advice(result: TuneResult) -> str:
    """What to do with the result, in one sentence."""
    best = result.recommended
    if len(result.rows) > 1:
        return f"Randomise {best.only or 'all parameters'} with a range width of {best.width:g}, which did best."
    return "The policy is tuned: test it with evaluate before it runs." if result.tuned else "The gains are tuned."


def tuning_page(result: TuneResult) -> str:
    """The page's HTML."""
    if result.baseline:
        title = f"One parameter at a time, at range width {result.recommended.width:g}"
        studies = {title: _plot(_compared(result), by_parameter=True)}
    else:
        varied = dict.fromkeys(row.only for row in result.rows) if len(result.rows) > 1 else {}
        studies = {only or "All parameters": _plot([r for r in result.rows if r.only == only]) for only in varied}
    context = {"advice": advice(result), "conclusion": conclusion(result), "tables": tables(result), "studies": studies}
    return page_text("widths.html.j2", result=result, **context)


def _compared(result: TuneResult) -> list[WidthRow]:
    """Parameters at one width come after their baseline, the best first."""
    if result.baseline is None:
        return result.rows
    return [result.baseline.model_copy(update={"only": "none"}), *sorted(result.rows, key=lambda r: r.unseen_error_deg)]


def _table(title: str, rows: list[WidthRow], caption: str = "") -> ResultTable:
    gains = list(rows[0].gains) if len(rows[0].gains) <= MOST_GAIN_COLUMNS else []
    errors = [f"tracking error, °, {where}" for where in (ON_NOMINAL, ON_UNSEEN)]
    cells = [
        [
            *([row.only] if row.only else []),
            f"{row.width:g}",
            *map(significant, [*(row.gains[name] for name in gains), row.nominal_error_deg, row.unseen_error_deg]),
            f"{row.successes} of {row.plants}",
            f"{row.covered} of {row.plants}",
        ]
        for row in rows
    ]
    return ResultTable(
        title,
        [*(["varied"] if rows[0].only else []), "range width", *gains, *errors, "passes", "inside the ranges"],
        cells,
        caption,
    )


def _plot(rows: list[WidthRow], by_parameter: bool = False) -> plots.Figure:
    x: plots.Values = [str(row.only) for row in rows] if by_parameter else [row.width for row in rows]

    def curve(figure: str, name: str) -> plots.Series:
        return plots.markers(x, [getattr(row, figure) for row in rows], name, joined=not by_parameter)

    errors = [curve("nominal_error_deg", ON_NOMINAL), curve("unseen_error_deg", ON_UNSEEN)]
    counts = [curve("successes", "passes"), curve("covered", "inside the ranges")]
    return plots.stacked(
        {"tracking error, °": errors, ON_UNSEEN: counts},
        x="varied" if by_parameter else "range width",
        panel_height=200,
    )
