"""What a robot is made of, read from a TOML file that stands beside its MJCF."""

from functools import cache
from pathlib import Path
from typing import Literal, Self
from xml.etree import ElementTree

import numpy as np
from pydantic import Field, model_validator

from robot_bridge.errors import InputError
from robot_bridge.files import Document, read_toml, shipped, validated
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array, StrPath

BUILT_IN = ("so101", "open-duck", "pendulum")


class Joint(Document):
    """One servo. Angles are radians in the MJCF's frame."""

    name: str
    id: int = Field(ge=0, le=253)
    range: tuple[float, float]
    stop_span: float | None = Field(None, gt=0, description="From one hard stop to the other, on a real robot")
    home: float = 0.0
    rest: float = 0.0
    aliases: tuple[str, ...] = ()
    gripper: bool = False
    settings: ServoSettings = ServoSettings()


class Robot(Document):
    format_version: Literal[1] = 1
    name: str
    title: str
    kind: Literal["arm", "legged", "bench"]
    mjcf: Path
    variant: str = Field(description="The servo type that the robot usually has")
    supply_voltage: float = Field(gt=0, description="Its usual supply")
    tip_site: str | None = None
    payload_site: str | None = Field(None, description="Where a payload's mass sits")
    imu_site: str | None = None
    foot_geoms: tuple[str, ...] = ()
    source: str = Field("", description="What `load_robot` takes to give this robot again; set on loading")
    joints: tuple[Joint, ...] = Field(min_length=1, max_length=64)

    @model_validator(mode="after")
    def _joints_are_distinct(self) -> Self:
        if len(set(self.joint_names)) < len(self.joints) or len(set(self.ids)) < len(self.joints):
            raise ValueError("two joints share a name or an ID")
        for joint in self.joints:
            if joint.range[0] >= joint.range[1]:
                raise ValueError(f"the range of {joint.name} must run from low to high")
        return self

    @property
    def joint_names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self.joints)

    @property
    def ids(self) -> tuple[int, ...]:
        return tuple(joint.id for joint in self.joints)

    @property
    def settings(self) -> tuple[ServoSettings, ...]:
        return tuple(joint.settings for joint in self.joints)

    @property
    def home(self) -> Array:
        return np.array([joint.home for joint in self.joints])

    @property
    def rest(self) -> Array:
        return np.array([joint.rest for joint in self.joints])

    @property
    def limits(self) -> Array:
        """Shape (joints, 2): low and high."""
        return np.array([joint.range for joint in self.joints])

    @property
    def links(self) -> tuple[str, ...]:
        """Names of the MJCF's bodies that can move and that state their own mass."""
        bodies = ElementTree.parse(self.mjcf).iter("body")
        jointed = (body for body in bodies if body.findall("joint") or body.findall("freejoint"))
        moving = (body for root in jointed for body in root.iter("body") if body.findall("inertial"))
        return tuple({body.attrib["name"]: None for body in moving if "name" in body.attrib})

    def find_joint(self, name: str) -> int | None:
        """The index of the joint that has this name or alias, in any letter case."""
        wanted = name.strip().casefold()
        for index, joint in enumerate(self.joints):
            if wanted in (known.casefold() for known in (joint.name, *joint.aliases)):
                return index
        return None


def load_robot(name: StrPath | Robot) -> Robot:
    """A built-in robot by name, or the robot that a TOML file describes."""
    if isinstance(name, Robot):
        return name
    key = str(name).casefold().replace("_", "-").replace("so-101", "so101")
    if key in BUILT_IN:
        return _built_in(key)
    if not Path(name).is_file():
        raise InputError(f"unknown robot {str(name)!r}.\nUse one of {', '.join(BUILT_IN)}, or a robot's TOML file.")
    return _read(Path(name), source=str(Path(name).resolve()))


@cache
def _built_in(name: str) -> Robot:
    return _read(shipped("sim", f"{name}.toml"), source=name)


def _read(path: Path, source: str) -> Robot:
    robot = validated(Robot, read_toml(path), path, "robot description")
    return robot.model_copy(update={"mjcf": (path.parent / robot.mjcf).resolve(), "source": source})
