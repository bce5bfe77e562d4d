"""The `train` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from robot_bridge.cli.next_step import next_step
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
)
from robot_bridge.cli.terminal import INTERRUPTED, emit, progress_bar
from robot_bridge.motion.config import MAX_SPEED

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.train.result import TrainResult


def train(
    task: Annotated[str, Option(help="walk, reach or lift.")],
    profile: Annotated[Path | None, Option(help="profile.json from identify: train for that robot.")] = None,
    robot: RobotName = None,
    model: Annotated[Path | None, Option(help="An MJCF scene, in place of the robot's own.")] = None,
    ranges: Annotated[Path | None, Option(help="Draw robots from this ranges.json. Default: the profile's.")] = None,
    vary: Annotated[list[str] | None, Option(help="Such as torque_limit=1.4..1.9. Repeatable.")] = None,
    calibration: Calibration = None,
    minutes: Annotated[float | None, Option(help="How long to train. Default: 10.")] = None,
    samples: Annotated[int | None, Option(help="Train on this many samples, however long it takes.")] = None,
    num_envs: Annotated[int | None, Option(help="Robots that train side by side. Default: up to 1024.")] = None,
    plants: Annotated[int, Option(*ROBOTS, help="Simulated robots in each test.")] = 32,
    max_speed: MaxSpeed = None,
    table_height: TableHeight = 0.0,
    allow_table: AllowTable = False,
    payload: Annotated[float, Option(help="Kilograms that an arm's wrist carries. Default: the profile's.")] = 0.0,
    seed: Seed = 0,
    jobs: Annotated[int | None, Option(min=1, help="Cores to use. Default: all.")] = None,
    resume: Annotated[Path | None, Option(help="Go on with the training in this folder.")] = None,
    out: Annotated[Path | None, Option(help="The folder for the policy, its checkpoints and the report.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train a policy for a task on the CPU, and keep the checkpoint that does best in its tests.

    Ctrl-C ends it early and keeps the best so far. It needs the extra `train`.
    """
    from robot_bridge import api

    with progress_bar() as progress:
        result = api.train(
            task,
            profile=profile,
            robot=robot,
            model=model,
            ranges=ranges,
            vary=vary or (),
            calibration=calibration,
            minutes=minutes,
            samples=samples,
            num_envs=num_envs,
            plants=plants,
            max_speed=MAX_SPEED if max_speed is None else max_speed,
            table_height=table_height,
            allow_table=allow_table,
            payload=payload,
            seed=seed,
            jobs=jobs,
            resume=resume,
            out=out,
            overwrite=overwrite,
            progress=progress,
        )
    assert result.policy is not None
    policy = Path(result.policy)
    same = {
        "task": task, "profile": profile, "robot": robot, "model": model, "ranges": ranges, "calibration": calibration,
        "max_speed": max_speed, "table_height": table_height, "allow_table": allow_table, "payload": payload,
    }  # fmt: skip
    if result.verdict == "no-go":
        budget = {"vary": vary, "minutes": minutes, "samples": samples, "num_envs": num_envs, "jobs": jobs}
        then = next_step("train it further", "train", **same, **budget, plants=plants, resume=policy.parent)
    else:
        then = next_step("find what hurts it most", "evaluate", policy, **same)
    emit(result, as_json, show, then)
    raise Exit(INTERRUPTED if result.interrupted else 0)


def show(out: "Console", result: "TrainResult") -> None:
    from robot_bridge.report.training import effort

    out.print(f"{result.robot}, {result.task}: {effort(result)}.")
    out.print(f"Policy: {result.policy}, from {result.best}. It has been tried in simulation only.")
    out.print(f"Report, where you can watch it move: {result.report}")
    out.print(f"{str(result.verdict).upper()}: {result.reason}")
