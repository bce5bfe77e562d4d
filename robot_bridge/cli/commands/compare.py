"""The `compare` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robot_bridge.cli.log_options import Arm, Columns, Fps, Supply
from robot_bridge.cli.next_step import NextStep, next_step, robot_source
from robot_bridge.cli.options import ROBOTS, Calibration, Json, Loads, Overwrite, Seed, Terms, Units
from robot_bridge.cli.terminal import emit, progress_bar, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.compare.result import CompareResult

SHOWN_METRICS = 8
VERDICTS = {
    "inside": "Inside: no fault of the robot shows.",
    "outside": "Outside: this is not a run that simulation predicts.",
    "cannot_tell": "Cannot tell: this run shows too little.",
}


def compare(
    recording: Annotated[Path, typer.Argument(help="A recording of run, or a folder; without --policy, any log.")],
    profile: Annotated[Path, typer.Option(help="The robot's profile.json.")],
    policy: Annotated[Path | None, typer.Option(help="The policy that ran: its ONNX file or its run's folder.")] = None,
    contract: Annotated[str | None, typer.Option(help="Its contract. Default: the one in the recording.")] = None,
    terms: Terms = None,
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
    """Say whether the robot moved as simulation predicts, and if not, what differs."""
    from robot_bridge import api

    with progress_bar() as progress:
        result = api.compare(
            recording,
            profile,
            policy,
            contract=contract,
            terms=terms,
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
    emit(result, as_json, show, _next_step(result, profile, policy, contract=contract, terms=terms))
    if result.verdict == "outside":
        raise typer.Exit(1)


def _next_step(result: "CompareResult", profile: Path, policy: Path | None, **options: object) -> NextStep:
    if result.profile:
        return step_with_updated_profile(result.profile, policy, **options)
    if result.verdict == "outside":
        return next_step("look the robot over, and check its servos", "doctor", robot=robot_source(profile, ""))
    if result.verdict == "cannot_tell":
        return next_step("see how to record a run with more motion", "run", "--help")
    if policy is None:
        return next_step("train on this profile", "export", profile, to="mujoco")
    return next_step("try the policy in harder conditions", "evaluate", policy, profile=profile, **options)


def step_with_updated_profile(profile: Path, policy: Path | None, **options: object) -> NextStep:
    """What to do about a robot that differs from its profile, short of mending it."""
    if policy is None:
        return next_step("mend the robot, or train for it as it is now", "export", profile, to="mujoco")
    purpose = "mend the robot, or see whether the policy copes with it as it is now"
    return next_step(purpose, "evaluate", policy, profile=profile, **options)


def show(console: "Console", result: "CompareResult") -> None:
    """Print a comparison for people. The answer comes last, where a terminal leaves it in view."""
    outside = [metric for metric in result.metrics if not metric.inside and metric.unit != "σ"]
    if outside and not result.suspects:
        rows = [
            (m.label, m.joint or "", f"{m.value:.3g}{m.unit}", f"{m.low:.3g} to {m.high:.3g}{m.unit}")
            for m in outside[:SHOWN_METRICS]
        ]
        console.print(table(("what differs", "joint", "this run", "simulation allows"), rows))
    for note in result.notes:
        console.print(f"Note: {note}")
    if result.report:
        console.print(f"Report: {result.report}")
    if result.profile:
        console.print(f"The profile of the robot as it is now: {result.profile}")
        console.print(f"Ranges that cover it both as it was and as it is: {result.ranges}")
    console.print(f"\n{VERDICTS[result.verdict]}\n{result.summary}")
    for suspect in result.suspects:
        console.print(suspect.hint)
