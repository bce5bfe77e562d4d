"""A width study as a table and a page."""

from robot_bridge.evaluate.widths import WidthRow
from robot_bridge.report import plots
from robot_bridge.report.page import page_text, significant
from robot_bridge.report.table import ResultTable
from robot_bridge.tune.study import TuneResult

MOST_GAIN_COLUMNS = 4


def tables(result: TuneResult) -> list[ResultTable]:
    """What the terminal and the page both show."""
    seeds = len(result.runs) // len(result.rows)
    found = [_table("Tuned" if seeds == 1 else f"Tuned, medians of {seeds} seeds", _compared(result))]
    if result.policy and seeds > 1:
        found.append(_table(f"The policy written: seed {result.recommended.seed}, the median", [result.recommended]))
    return [*found, _table("The published gains", result.published)] if result.published else found


def conclusion(result: TuneResult) -> str:
    """The recommended tuning and its figures, in one sentence."""
    best = result.recommended
    figures = f"{best.unseen_error_deg:.2f}° of error on unseen robots, and {best.successes} of {best.plants} succeed"
    if result.untuned:
        figures += f" (untuned: {result.untuned.unseen_error_deg:.2f}° and {result.untuned.successes})"
    if result.baseline:
        figures += f"; width 0 gives {result.baseline.unseen_error_deg:.2f}° and {result.baseline.successes}"
    if len(result.rows) == 1:
        return f"Tuned: {figures}."
    return f"Recommended width: {best.width:g}{f' on {best.only}' if best.only else ''}, with {figures}."


def tuning_page(result: TuneResult) -> str:
    """The page's HTML."""
    if result.baseline:
        title = f"One parameter at a time, at width {result.recommended.width:g}"
        studies = {title: _plot(_compared(result), by_parameter=True)}
    else:
        varied = dict.fromkeys(row.only for row in result.rows) if len(result.rows) > 1 else {}
        studies = {only or "All parameters": _plot([r for r in result.rows if r.only == only]) for only in varied}
    context = {"conclusion": conclusion(result), "tables": tables(result), "studies": studies}
    return page_text("widths.html.j2", result=result, **context)


def _compared(result: TuneResult) -> list[WidthRow]:
    """Parameters at one width come after their baseline, the best first."""
    if result.baseline is None:
        return result.rows
    return [result.baseline.model_copy(update={"only": "none"}), *sorted(result.rows, key=lambda r: r.unseen_error_deg)]


def _table(title: str, rows: list[WidthRow]) -> ResultTable:
    gains = list(rows[0].gains) if len(rows[0].gains) <= MOST_GAIN_COLUMNS else []
    columns = ["varied", "width", *gains, "nominal error, °", "unseen error, °", "successes", "inside the ranges"]
    cells = [
        [
            row.only or "all",
            f"{row.width:g}",
            *map(significant, [*(row.gains[name] for name in gains), row.nominal_error_deg, row.unseen_error_deg]),
            f"{row.successes} of {row.plants}",
            f"{row.covered} of {row.plants}",
        ]
        for row in rows
    ]
    return ResultTable(title, columns, cells)


def _plot(rows: list[WidthRow], by_parameter: bool = False) -> plots.Figure:
    x: plots.Values = [str(row.only) for row in rows] if by_parameter else [row.width for row in rows]

    def curve(figure: str, name: str) -> plots.Series:
        return plots.markers(x, [getattr(row, figure) for row in rows], name, joined=not by_parameter)

    errors = [curve("nominal_error_deg", "nominal"), curve("unseen_error_deg", "unseen")]
    counts = [curve("successes", "successes"), curve("covered", "inside the ranges")]
    return plots.stacked(
        {"error, °": errors, "unseen robots": counts}, x="varied" if by_parameter else "width", panel_height=200
    )
