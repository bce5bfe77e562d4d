"""A description and its model, drafted from somebody's MJCF and checked."""

import json
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.export.describe import survey
from robot_bridge.export.describe.mending import ModelCopy
from robot_bridge.files import validated
from robot_bridge.profile.variants import find_variant
from robot_bridge.robot.description import Robot
from robot_bridge.robot.model_faults import model_faults
from robot_bridge.types import Array

Kind = Literal["arm", "legged", "bench"]
HIGHEST_ID = 253
MODEL_FILE = "robot.xml"
HEADING = """\
# Drafted by robot-bridge describe. Before the robot moves, check what a model cannot show:
# the servos' type and IDs, that each range runs from one real stop to the other, and each joint's direction.
# Give `reversed = true` to a joint whose servo counts down as its angle in the model rises.
"""


class RobotDraft(NamedTuple):
    """A robot, the text of its TOML file and of its MJCF, and what was assumed or changed on the way."""

    robot: Robot
    description: str
    model: str
    notes: list[str]


def draft_robot(
    spec: mujoco.MjSpec, name: str, variant: str, kind: Kind | None, ids: Sequence[int] | None
) -> RobotDraft:
    """Describe the robot in `spec`, which is changed. Raises InputError unless the result passes the model check."""
    voltage = find_variant(variant).rated_voltage
    copy = ModelCopy(spec)
    posed, names = copy.posed(), [joint.name for joint in copy.joints]
    if ids is not None and len(ids) != len(names):
        raise InputError(f"`ids` has {len(ids)} IDs for {len(names)} joints.\nGive one each for {', '.join(names)}.")
    if ids is not None and (len(set(ids)) < len(ids) or not set(ids) <= set(range(HIGHEST_ID + 1))):
        raise InputError(f"the servos cannot have the IDs {list(ids)}.\nGive each its own, from 0 to {HIGHEST_ID}.")
    kind = kind or ("legged" if posed.floats else "arm" if len(names) > 1 else "bench")
    ranges = survey.joint_ranges(posed)
    home, rest = _mend_and_pose(copy, kind, ranges)

    top = {"format_version": 1, "name": name, "title": name, "kind": kind, "mjcf": MODEL_FILE, "variant": variant}
    top |= {"supply_voltage": voltage, **_sites(copy, kind)}
    tables = [_toml(top)]
    for index, joint in enumerate(names):
        entry = {"name": joint, "id": index + 1 if ids is None else ids[index], "range": _rounded(ranges[index])}
        entry |= {"home": _rounded(home[index]), "rest": _rounded(rest[index])}
        if kind == "arm" and index == len(names) - 1 and survey.GRIPPER.search(joint):
            entry |= {"gripper": True, "settings": {"duty_cap": 500}}
            copy.notes.append(f"{joint} is taken for a gripper, which is closed at the low end of its range.")
        tables.append(f"[[joints]]\n{_toml(entry)}")
    if ids is None:
        copy.notes.append(f"The servos are taken to have the IDs 1 to {len(names)}, in the model's order.")
    description = HEADING + "\n".join(tables)
    robot = validated(Robot, tomllib.loads(description), "the draft", "robot description")
    copy.posed()  # MuJoCo writes a spec as it was last compiled.
    model = spec.to_xml()
    _require_usable(robot, model)
    return RobotDraft(robot, description, model, copy.notes)


def _mend_and_pose(copy: ModelCopy, kind: Kind, ranges: Array) -> tuple[Array, Array]:
    """Returns the home and rest poses."""
    home = survey.drawn_pose(copy.posed(), ranges)
    copy.state_masses()
    copy.box_meshes()
    copy.add_servos()
    if kind != "bench":
        copy.make_links_solid()
        copy.lay_floor()
        if not copy.posed().shapes:
            raise InputError(
                "the model has no shapes, so nothing could be guarded.\nGive each link a box or a capsule."
            )
    copy.spare_nested_links(ranges)
    posed = copy.posed()
    if posed.floats:
        copy.stand_up(home)
        return home, home
    if kind == "arm":
        home = survey.clear_pose(posed, ranges, home)
    copy.notes.append("The rest pose is where the model comes to lie with no torque. See that the real robot can.")
    return home, survey.limp_pose(posed, ranges, home)


def _sites(copy: ModelCopy, kind: Kind) -> dict[str, object]:
    posed = copy.posed()
    tip = survey.tip_site(posed) if kind == "arm" else None
    sites: dict[str, object] = {
        "tip_site": tip,
        "payload_site": "payload" if "payload" in survey.own_sites(posed) else tip,
    }
    if kind == "legged":
        imu = survey.imu_site(posed)
        if fault := posed.imu_fault(imu) if imu else "No site is named like an IMU's. Add one to the trunk.":
            copy.notes.append(f"{fault} Then name it as imu_site. Until then the robot has no IMU.")
        else:
            sites["imu_site"] = imu
        feet = [copy.spec.geoms[geom] for geom in survey.soles(posed)]
        if len(feet) == len(survey.SIDES):
            for side, foot in zip(survey.SIDES, feet, strict=True):
                foot.name = foot.name or f"{side}_sole"
            sites["foot_geoms"] = [foot.name for foot in feet]
            copy.notes.append(
                "The feet are taken to have switches. Set foot_pins, or remove foot_geoms if they do not."
            )
    return {key: value for key, value in sites.items() if value}


def _require_usable(robot: Robot, model: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, MODEL_FILE)
        path.write_text(model, encoding="utf-8")
        if faults := model_faults(robot.model_copy(update={"mjcf": path})):
            raise InputError("\n  ".join(["the model cannot be described as it is:", *faults]))


def _rounded(angles: Array) -> object:
    return (np.round(angles, 4) + 0.0).tolist()


def _toml(table: dict[str, object]) -> str:
    """JSON's strings, numbers, booleans and lists are also TOML's."""
    lines = []
    for key, value in table.items():
        entries = {f"{key}.{inner}": one for inner, one in value.items()} if isinstance(value, dict) else {key: value}
        lines += [f"{name} = {json.dumps(one, ensure_ascii=False)}\n" for name, one in entries.items()]
    return "".join(lines)
