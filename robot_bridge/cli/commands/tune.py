"""The `tune` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.next_step import next_step
from robot_bridge.cli.options import ROBOTS, Calibration, Json, MaxSpeed, Overwrite, RobotName, Seed, TableHeight
from robot_bridge.cli.terminal import emit, print_tables, progress_bar
from robot_bridge.errors import InputError
from robot_bridge.motion.config import MAX_SPEED

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.tune.study import TuneResult


def tune(
    profile: Annotated[Path | None, Option(help="profile.json from identify: tune for that arm.")] = None,
    robot: RobotName = None,
    ranges: Annotated[Path | None, Option(help="Randomise over this ranges.json. Default: the profile's.")] = None,
    calibration: Calibration = None,
    widths: Annotated[
        str | None,
        Option(help="Range widths to try, such as 0,0.5,1,2. 0 varies nothing, and 1 is the profile's ranges."),
    ] = None,
    only: Annotated[list[str] | None, Option(help="Randomise this parameter alone, or `each` in turn.")] = None,
    seeds: Annotated[int, Option(min=1, help="Tunings at each range width, of which medians are shown.")] = 1,
    seed: Seed = 0,
    rounds: Annotated[int, Option(min=1, help="Rounds of the search. More take longer, and tune better.")] = 12,
    candidates: Annotated[int, Option(min=2, help="Candidates a round. The best quarter is kept.")] = 24,
    plants: Annotated[
        int | None, Option(*ROBOTS, min=1, help="Simulated robots that all candidates of a round meet.")
    ] = None,
    max_speed: MaxSpeed = None,
    table_height: TableHeight = 0.0,
    jobs: Annotated[int | None, Option(min=1, help="Cores to use. Default: all.")] = None,
    out: Annotated[Path | None, Option(help="The folder to write, or the ONNX file.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Tune a small policy that sways every joint, and find how wide the ranges should be.

    Without --profile or --robot, repeat a published experiment on randomising one torque-controlled joint.
    """
    from robot_bridge import api

    with progress_bar() as progress:
        result = api.tune(
            profile,
            robot=robot,
            ranges=ranges,
            calibration=calibration,
            widths=_numbers(widths) if widths else None,
            only=[name for names in only or () for name in names.split(",")],
            seeds=seeds,
            seed=seed,
            rounds=rounds,
            candidates=candidates,
            plants=plants,
            max_speed=MAX_SPEED if max_speed is None else max_speed,
            table_height=table_height,
            jobs=jobs,
            out=out,
            overwrite=overwrite,
            progress=progress,
        )
    if result.policy:
        limits = {"calibration": calibration, "max_speed": max_speed, "table_height": table_height}
        then = next_step(
            "test it", "evaluate", Path(result.policy), profile=profile, robot=robot, ranges=ranges, **limits
        )
    else:
        then = next_step("tune a policy for an arm", "tune", robot="so101")
    emit(result, as_json, _show, then)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"cannot read the range widths {text!r}.\nWrite them like 0,0.5,1,2.") from None


def _show(out: "Console", result: "TuneResult") -> None:
    from robot_bridge.report.widths import advice, conclusion, tables

    out.print(f"{result.task}\n")
    print_tables(out, tables(result))
    if result.policy:
        out.print(f"Policy: {result.policy}")
    out.print(f"Report: {result.report}")
    out.print(f"{advice(result)} {conclusion(result)}")
