"""The `evaluate` command."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from robot_bridge.cli.after_evaluate import EvaluateRequest, step_after_evaluate
from robot_bridge.cli.options import (
    ROBOTS,
    AllowTable,
    Calibration,
    Json,
    MaxSpeed,
    Overwrite,
    RobotName,
    Seed,
    TableHeight,
    Terms,
)
from robot_bridge.cli.terminal import INTERRUPTED, emit, print_tables, progress_bar
from robot_bridge.motion.config import MAX_SPEED

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.evaluate.result import EvaluateResult

Texts = list[str] | None


def evaluate(
    policies: Annotated[list[Path], Argument(help="ONNX files, or folders of checkpoints.")],
    task: Annotated[str | None, Option(help="walk, reach or lift. Default: walk for a walker.")] = None,
    profile: Annotated[Path | None, Option(help="profile.json from identify: test on that robot.")] = None,
    model: Annotated[Path | None, Option(help="An MJCF scene. Without --profile, its own actuators are used.")] = None,
    robot: RobotName = None,
    ranges: Annotated[Path | None, Option(help="Draw robots from this ranges.json. Default: the profile's.")] = None,
    calibration: Calibration = None,
    sweeps: Annotated[
        Texts, Option("--sweep", help="One scenario a value: torque_limit=3.23,1.86. Repeatable.")
    ] = None,
    worlds: Annotated[
        Texts,
        Option(
            "--scenario", "--world", help="Also test with a change, such as worn or voltage=6.5,mass=1.1. Repeatable."
        ),
    ] = None,
    plants: Annotated[
        int | None, Option(*ROBOTS, help="Simulated robots in each scenario. Default: 32, for the verdict.")
    ] = None,
    commands: Annotated[Texts, Option("--command", help="What to tell it, such as vx=0.15. Repeatable.")] = None,
    duration: Annotated[float, Option(help="Seconds in each run.")] = 5.0,
    settle: Annotated[float, Option(help="Seconds of holding the start pose before each run.")] = 0.5,
    contract: Annotated[str | None, Option(help="A contract file, or a built-in contract's name.")] = None,
    rate: Annotated[float | None, Option(help="The control rate in Hz, where the contract leaves it out.")] = None,
    terms: Terms = None,
    sensitivity: Annotated[bool, Option(help="Find what hurts each policy most, and where it breaks.")] = True,
    tolerance: Annotated[
        float | None, Option(help="The most error with which an arm passes. Default: 2 degrees, or 0.02 m.")
    ] = None,
    rated_torque: Annotated[
        float | None, Option(help="Count the time above this torque, in N m. Default: the catalogue's.")
    ] = None,
    max_speed: MaxSpeed = None,
    table_height: TableHeight = 0.0,
    allow_table: AllowTable = False,
    payload: Annotated[float, Option(help="Kilograms that an arm's wrist carries. Default: the profile's.")] = 0.0,
    seed: Seed = 0,
    jobs: Annotated[int | None, Option(min=1, help="Cores to use. Default: all.")] = None,
    dask: Annotated[str | None, Option(help="Run on the Dask scheduler at this address.")] = None,
    watch: Annotated[bool, Option("--watch", help="Keep testing checkpoints as training writes them.")] = False,
    patience: Annotated[float | None, Option(min=0, help="End --watch after this many idle seconds.")] = None,
    traces: Annotated[bool, Option("--traces", help="Write each scenario's torques at every physics step.")] = False,
    video: Annotated[bool, Option("--video", help="Film the best policy in each scenario.")] = False,
    out: Annotated[Path | None, Option(help="The folder for the report, CSV and JSON.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Test policies on simulated robots, rank them, and say go, no-go or not-scored.

    The exit status is 0 for a go, 1 for a no-go, and 4 for a policy whose task is not known.
    """
    if video and sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        os.environ.setdefault("MUJOCO_GL", "egl")  # MuJoCo reads it once, on import.
    from robot_bridge import api
    from robot_bridge.policy.commands import parse_commands

    with progress_bar() as progress:
        result = api.evaluate(
            policies,
            task=task,
            profile=profile,
            model=model,
            robot=robot,
            ranges=ranges,
            calibration=calibration,
            sweeps=sweeps or (),
            worlds=worlds or (),
            plants=plants,
            commands=parse_commands(commands or ()),
            duration=duration,
            settle=settle,
            contract=contract,
            rate=rate,
            terms=terms,
            sensitivity=sensitivity,
            tolerance=tolerance,
            rated_torque=rated_torque,
            max_speed=MAX_SPEED if max_speed is None else max_speed,
            table_height=table_height,
            allow_table=allow_table,
            payload=payload,
            seed=seed,
            jobs=jobs,
            dask=dask,
            watch=watch,
            patience=patience,
            traces=traces,
            video=video,
            out=out,
            overwrite=overwrite,
            progress=progress,
        )
    policy_options = {"contract": contract, "rate": rate, "terms": terms}
    limits = {"max_speed": max_speed, "table_height": table_height, "allow_table": allow_table, "payload": payload}
    robots = {"model": model, "ranges": ranges, "calibration": calibration}
    asked = EvaluateRequest(profile, robot, robots, policy_options, limits)
    emit(result, as_json, show, step_after_evaluate(result, asked))
    raise Exit(INTERRUPTED if result.interrupted else result.exit_status)


def show(out: "Console", result: "EvaluateResult") -> None:
    """Print an evaluation for a person."""
    from robot_bridge.report.evaluation_tables import tables

    commands = "".join(f", {name}={value:g}" for name, value in result.commands.items())
    task = f", task {result.task}" if result.task else ""
    out.print(f"{result.robot}{task}, {result.duration:g} s a run{commands}\n")
    print_tables(out, tables(result))
    out.print(f"Report, where you can watch it move: {result.report}" if result.rows else f"Report: {result.report}")
    out.print(f"{result.verdict.upper()}: {result.reason}")
