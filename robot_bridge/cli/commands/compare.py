"""The `compare` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robot_bridge.cli.log_options import Arm, Columns, Fps, Supply
from robot_bridge.cli.options import ROBOTS, Calibration, Json, Loads, Overwrite, Seed, Units
from robot_bridge.cli.terminal import emit, progress_bar, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.compare.result import CompareResult

SHOWN_METRICS = 8


def compare(
    recording: Annotated[Path, typer.Argument(help="A recording of run, or a folder; without --policy, any log.")],
    profile: Annotated[Path, typer.Option(help="The robot's profile.json.")],
    policy: Annotated[Path | None, typer.Option(help="The policy that ran: its ONNX file or its run's folder.")] = None,
    contract: Annotated[str | None, typer.Option(help="Its contract. Default: the one in the recording.")] = None,
    ranges: Annotated[Path | None, typer.Option(help="A ranges.json to draw from. Default: the profile's.")] = None,
    plants: Annotated[int, typer.Option(*ROBOTS, help="How many simulated robots to draw.")] = 32,
    loads: Loads = None,
    calibration: Calibration = None,
    units: Units = None,
    columns: Columns = None,
    arm: Arm = None,
    supply: Supply = None,
    fps: Fps = None,
    seed: Seed = 0,
    out: Annotated[Path | None, typer.Option(help="Folder for the report. Default: a new one under ./out.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Say whether a real run is one that simulation predicted, and if not, why not."""
    from robot_bridge import api

    with progress_bar() as progress:
        result = api.compare(
            recording,
            profile,
            policy,
            contract=contract,
            ranges=ranges,
            loads=loads,
            calibration=calibration,
            units=units,
            columns=columns,
            arm=arm,
            supply=supply,
            fps=fps,
            plants=plants,
            seed=seed,
            out=out,
            overwrite=overwrite,
            progress=progress,
        )
    emit(result, as_json, show)
    if result.verdict == "outside":
        raise typer.Exit(1)


def show(console: "Console", result: "CompareResult") -> None:
    """Print a comparison for people."""
    console.print(result.summary)
    for suspect in result.suspects:
        console.print(f"  {suspect.parameter}: {suspect.hint}")
    rows = [
        (
            f"{m.name} ({m.source})",
            m.joint or "",
            f"{m.value:.3g} {m.unit}",
            f"{m.low:.3g} to {m.high:.3g}",
            f"{m.percentile:.0f}",
            "inside" if m.inside else "OUTSIDE",
        )
        for m in result.metrics[:SHOWN_METRICS]
    ]
    columns = "metric", "joint", "run", "limits", "percentile", ""
    console.print(table(columns, rows, f"\nThe {len(rows)} metrics furthest from the {result.plants} simulated robots"))
    for note in result.notes:
        console.print(f"Note: {note}")
    if result.ranges:
        console.print(f"The profile with these values, for export and train: {result.profile}")
        console.print(f"Ranges that cover the robot both as it was and as it is: {result.ranges}")
    if result.report:
        console.print(f"Report: {result.report}")
