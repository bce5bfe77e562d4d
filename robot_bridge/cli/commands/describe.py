"""The `describe` command."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from robot_bridge.cli.next_step import emulator_port, next_step
from robot_bridge.cli.options import Json, Overwrite
from robot_bridge.cli.terminal import emit, table
from robot_bridge.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._describe import DescribeResult


def describe(
    model: Annotated[Path, Argument(help="The robot's MJCF or URDF, which is left as it is.")],
    name: Annotated[str | None, Option(help="The robot's name. Default: the file's.")] = None,
    kind: Annotated[Literal["arm", "legged", "bench"] | None, Option(help="Default: what the model suggests.")] = None,
    ids: Annotated[str | None, Option(help="The servos' IDs in the model's order, as 1,2,5. Default: from 1.")] = None,
    variant: Annotated[str, Option(help="The servos' type, such as sts3215-12v.")] = "sts3215-7.4v",
    out: Annotated[Path | None, Option(help="The folder to write to. Default: a new one under out/.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Make the description of a robot of your own from its model."""
    from robot_bridge import api

    result = api.describe(model, name=name, kind=kind, ids=_numbers(ids), variant=variant, out=out, overwrite=overwrite)
    port = emulator_port(result.out, stand=int(result.kind == "legged"))
    emit(result, as_json, _show, next_step("try it on the emulator", "identify", port=port))


def _numbers(ids: str | None) -> list[int] | None:
    try:
        return None if ids is None else [int(part) for part in ids.split(",")]
    except ValueError:
        raise InputError(f"{ids!r} is not a list of IDs.\nGive whole numbers with commas between, as 1,2,5.") from None


def _show(out: "Console", result: "DescribeResult") -> None:
    rows = [
        (
            joint.name,
            str(joint.id),
            *(f"{round(math.degrees(angle))}°" for angle in (*joint.range, joint.home, joint.rest)),
        )
        for joint in result.joints
    ]
    out.print(table(["joint", "ID", "from", "to", "home", "rest"], rows))
    for note in result.notes:
        out.print(note)
    out.print(f"Wrote {result.out} and its model, as a robot of the kind {result.kind}.")
    out.print("Its first lines say what to check.")
