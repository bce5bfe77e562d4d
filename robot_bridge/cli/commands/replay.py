"""The `replay` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from robot_bridge.cli.log_options import Arm, Columns, Fps, Supply
from robot_bridge.cli.next_step import next_step
from robot_bridge.cli.options import Calibration, Json, Loads, Logs, Overwrite, Units
from robot_bridge.cli.terminal import emit, progress_bar, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._replay import ReplayResult

MOST_ROWS = 20


def replay(
    profile: Annotated[Path, Argument(help="A profile.json.")],
    logs: Logs = None,
    model: Annotated[
        Path | None, Option(help="Replay this MJCF's own actuators instead of the full servo model.")
    ] = None,
    loads: Loads = None,
    calibration: Calibration = None,
    units: Units = None,
    columns: Columns = None,
    arm: Arm = None,
    supply: Supply = None,
    fps: Fps = None,
    csv: Annotated[Path | None, Option(help="A folder for each log's predicted angles.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Send a log's goals to the simulated robot, and say how closely it repeats the log."""
    from robot_bridge import api

    with progress_bar() as progress:
        result = api.replay(
            profile,
            logs or [],
            model=model,
            loads=loads,
            calibration=calibration,
            units=units,
            columns=columns,
            arm=arm,
            supply=supply,
            fps=fps,
            overwrite=overwrite,
            csv=csv,
            progress=progress,
        )
    reading = {
        "loads": loads, "calibration": calibration, "units": units, "columns": columns, "arm": arm, "supply": supply,
        "fps": fps,
    }  # fmt: skip
    assert logs
    purpose = f"see whether {logs[0].name} shows a robot that differs from the profile"
    emit(result, as_json, _show, next_step(purpose, "compare", logs[0], profile=profile, **reading))


def _show(out: "Console", result: "ReplayResult") -> None:
    worst = sorted(result.logs.items(), key=lambda item: -item[1].rms_deg)[:MOST_ROWS]
    title = f"The worst {MOST_ROWS} of {len(result.logs)} logs" if len(result.logs) > MOST_ROWS else None
    rows = [(name, f"{score.rms_deg:.3f}", f"{score.mae_deg:.3f}") for name, score in worst]
    out.print(table(["log", "replay error (RMS), °", "mean absolute, °"], rows, title))
    spikes = f", leaving out {result.spikes} spikes" if result.spikes else ""
    for remark in result.remarks:
        out.print(remark)
    out.print(f"Replay error: {result.rms_deg:.3f}° RMS, {result.mae_deg:.3f}° mean absolute{spikes}.")
