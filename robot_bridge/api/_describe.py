"""`describe`: a robot's description, drafted from its model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, Field

from robot_bridge.errors import InputError
from robot_bridge.export.describe.draft import MODEL_FILE, Kind, draft_robot
from robot_bridge.export.xml_tree import XmlTree
from robot_bridge.frames.match import robot_of
from robot_bridge.outputs import results_folder, write_results
from robot_bridge.robot.description import Joint
from robot_bridge.robot.mjcf import compile_spec, read_spec
from robot_bridge.types import StrPath

DESCRIPTION_FILE = "robot.toml"


class DescribeResult(BaseModel):
    """What `describe` made.

    Attributes:
        out: The description's file, which other commands take as their robot. None with `out=False`.
        name: The robot's name.
        kind: Whether it is an `arm`, `legged` or a `bench`.
        joints: Each servo as it was described.
        notes: What was assumed, and what was changed in the copy of the model.
        description: The text of robot.toml. It is left out of the JSON.
        model: The text of robot.xml, likewise.
    """

    out: str | None
    name: str
    kind: Kind
    joints: list[Joint]
    notes: list[str]
    description: str = Field(exclude=True, repr=False)
    model: str = Field(exclude=True, repr=False)


def describe(
    model: StrPath,
    *,
    name: str | None = None,
    kind: Kind | None = None,
    ids: Sequence[int] | None = None,
    variant: str = "sts3215-7.4v",
    out: StrPath | Literal[False] | None = None,
    overwrite: bool = False,
) -> DescribeResult:
    """Make a robot's description from its model: robot.toml, and a robot.xml that the guard and simulator can use.

    Args:
        model: The robot's MJCF or URDF, which is never changed.
        name: The robot's name. By default that of the model's file.
        kind: "arm", "legged" or "bench". By default legged if it has a free joint, and a bench if it has one servo.
        ids: Each servo's ID, in the order of the model's joints. By default 1, 2, 3 and so on.
        variant: The servos' type. The default is the one that needs the lower supply.
        out: The folder for both files. By default a new one under ./out. False writes nothing.
        overwrite: Replace those files in `out`.
    """
    if kind not in (None, *get_args(Kind)):
        raise InputError(f"there is no kind of robot {kind!r}.\nUse one of {', '.join(get_args(Kind))}.")
    spec = read_spec(model)
    known = robot_of(compile_spec(spec))
    draft = draft_robot(spec, name or Path(model).stem, variant, kind, ids)
    notes = [*draft.notes, f"The servos are taken to be of the type {variant}."]
    if known and known.kind != "bench":
        notes.insert(
            0, f"This model has the joints of the {known.title}, which is built in as {known.name}. Prefer that."
        )
    path = None
    if out is not False:
        with results_folder(out, "robot", (DESCRIPTION_FILE, MODEL_FILE), overwrite) as folder:
            path, copy = folder / DESCRIPTION_FILE, folder / MODEL_FILE
            if copy.exists() and any(map(copy.samefile, XmlTree(Path(model)).files)):
                raise InputError(f"{copy} is part of the original model, which is left alone.\nChoose another `out`.")
            write_results({path: draft.description, copy: draft.model}, overwrite)
    return DescribeResult(
        out=None if path is None else str(path),
        name=draft.robot.name,
        kind=draft.robot.kind,
        joints=list(draft.robot.joints),
        notes=notes,
        description=draft.description,
        model=draft.model,
    )
