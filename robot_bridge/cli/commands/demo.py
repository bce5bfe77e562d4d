"""The `demo` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.commands.identify import COLUMNS
from robot_bridge.cli.next_step import next_step
from robot_bridge.cli.options import Json, Overwrite
from robot_bridge.cli.terminal import emit, progress_bar, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._demo import CheckedEstimate, DemoResult


def demo(
    robot: Annotated[str, Option(help="so101, open-duck or pendulum.")] = "so101",
    out: Annotated[Path | None, Option(help="The folder to write. Default: a new one under ./out.")] = None,
    seed: Annotated[int, Option(min=0, help="Which emulated robot to draw.")] = 1,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Try the whole flow on an emulated robot: identify, tune, run, evaluate and compare."""
    with progress_bar() as progress:
        progress("Loading", 0.0)
        from robot_bridge import api

        progress("Loading", 1.0)
        result = api.demo(robot, out=out, overwrite=overwrite, seed=seed, progress=progress)
    commands = [f"{name}={value:g}" for name, value in result.evaluation.commands.items()]
    purpose = "run the policy yourself (add --view to watch)"
    emit(result, as_json, _show, next_step(purpose, "run", result.policy, port=result.port, commands=commands))


def _show(out: "Console", result: "DemoResult") -> None:
    from robot_bridge.report.widths import conclusion

    out.print(f"\n1. identify: the emulated robot at {result.port}, through its bus alone.")
    out.print("   Each value that was found stands above the true one.")
    rows = [(joint, *(_cell(name, found[name]) for name in COLUMNS)) for joint, found in result.joints.items()]
    out.print(table(["joint", *(heading for heading, _, _ in COLUMNS.values())], rows))
    if any("*" in cell for row in rows for cell in row[1:]):
        out.print("   A value with * is a typical one: this motion could not measure it.")
    out.print(
        f"   Replay error on motion that the fit did not see: {result.rms_deg:.2f}° with the full servo model, "
        f"against {result.stock_rms_deg:.2f}° with the stock model."
    )
    shipped = "the shipped gait is used, which has been tried in simulation only."
    out.print(f"2. tune: {conclusion(result.tuning) if result.tuning else shipped}")
    walked = "" if result.tuning else f", walking {result.run.distance_m:.2f} m"
    out.print(f"3. run: {result.run.ticks} ticks through the emulated bus, {result.run.late_ticks} late{walked}.")
    out.print(f"4. evaluate: {result.evaluation.verdict}. {result.evaluation.reason}")
    out.print(f"5. compare: {result.comparison.summary}\n")
    out.print(f"The report: {result.report}")
    out.print(
        f"Beside it are {', '.join(sorted(path.name for path in result.out.iterdir() if path != result.report))}."
    )


def _cell(parameter: str, estimate: "CheckedEstimate") -> str:
    _, factor, decimals = COLUMNS[parameter]
    mark = "*" if estimate.source == "prior" else ""
    return f"{factor * estimate.value:.{decimals}f}{mark}\n{factor * estimate.true:.{decimals}f}"
