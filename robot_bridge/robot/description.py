"""What a robot is made of, read from a TOML file that stands beside its MJCF."""

import math
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from robot_bridge.bus.hints import shell_command
from robot_bridge.errors import InputError
from robot_bridge.files import Document, read_toml, shipped, validated
from robot_bridge.robot.compiled_model import compiled_model
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array, StrPath

BUILT_IN = ("so101", "so100", "open-duck", "pendulum")
RECOGNISED = ("so101", "open-duck", "pendulum")
"""The built-in robots that a set of servo IDs is taken for. An SO-100 has an SO-101's IDs, and has to be named."""
USUAL_FOOT_PINS = (22, 27)
LEAST_MASS = 1e-6  # kg. A lighter body only marks a frame.


class Joint(Document):
    """One servo, and the joint that it turns. Angles are radians in the MJCF's frame.

    Attributes:
        name: The joint's name in the MJCF.
        id: The servo's ID on the bus.
        range: The lowest and the highest angle that the model allows.
        stop_span: The angle from one hard stop to the other on a real robot, against which sweeps are judged.
        reversed: Whether the servo's count falls as the joint's angle rises.
        home: Its angle in the pose that motion starts from.
        rest: Its angle in the pose in which the robot can go limp.
        stand: Its angle in the pose in which a walker is stopped, if that is not `home`.
        stand_tall: The same for a gait that walks with straighter legs, if that is not `stand`.
        stand_tallest: The same for one whose legs are nearly straight, if that is not `stand_tall`.
        zero_pose: How an owner can see that the joint is at 0, in words that follow "at 0°".
        aliases: Other names that files may use for it.
        gripper: Whether it is a jaw, whose lowest angle is closed.
        settings: The register values that it usually runs with.
    """

    name: str
    id: int = Field(ge=0, le=253)
    range: tuple[float, float]
    stop_span: float | None = Field(None, gt=0, le=2 * math.pi)
    reversed: bool = False
    home: float = 0.0
    rest: float = 0.0
    stand: float | None = None
    stand_tall: float | None = None
    stand_tallest: float | None = None
    zero_pose: str = ""
    aliases: tuple[str, ...] = ()
    gripper: bool = False
    settings: ServoSettings = ServoSettings()

    @property
    def width(self) -> float:
        """The size of its range."""
        return self.range[1] - self.range[0]

    @property
    def direction(self) -> int:
        """1 if its angle rises with the servo's count, and otherwise -1."""
        return -1 if self.reversed else 1


class Robot(Document):
    """A robot's description: its joints, its model and its sensors.

    Attributes:
        name: What profiles, recordings and contracts call it.
        title: What messages call it.
        kind: An `arm` stands on a table, a `legged` robot walks, and a `bench` is clamped.
        mjcf: Its MuJoCo model.
        variant: The servo type that it usually has.
        supply_voltage: Its usual supply, in V.
        has_leader: Whether it is sold with a leader arm that has the same IDs.
        tip_site: The site that an arm reaches with.
        payload_site: The site where a payload's mass sits.
        imu_site: The site of its IMU.
        imu_bus: The number of the IMU's I²C bus, as in /dev/i2c-1.
        imu_address: The IMU's address on that bus.
        foot_geoms: The geoms of the feet that have switches.
        foot_pins: The BCM number of each of those switches' GPIO pins.
        source: What `load_robot` takes to give this robot again. It is set on loading.
    """

    format_version: Literal[1] = 1
    name: str
    title: str
    kind: Literal["arm", "legged", "bench"]
    mjcf: Path
    variant: str
    supply_voltage: float = Field(gt=0)
    has_leader: bool = False
    tip_site: str | None = None
    payload_site: str | None = None
    imu_site: str | None = None
    imu_bus: int = Field(1, ge=0)
    imu_address: int = Field(0x28, ge=0x08, le=0x77)
    foot_geoms: tuple[str, ...] = ()
    foot_pins: tuple[Annotated[int, Field(ge=0)], ...] = USUAL_FOOT_PINS
    source: str = ""
    joints: tuple[Joint, ...] = Field(min_length=1, max_length=64)

    @model_validator(mode="after")
    def _joints_are_distinct(self) -> Self:
        if len(set(self.joint_names)) < len(self.joints) or len(set(self.ids)) < len(self.joints):
            raise ValueError("two joints share a name or an ID")
        for joint in self.joints:
            if joint.range[0] >= joint.range[1]:
                raise ValueError(f"the range of {joint.name} must run from low to high")
        return self

    @model_validator(mode="after")
    def _each_foot_has_a_pin(self) -> Self:
        if self.foot_geoms and not len(self.foot_geoms) == len(self.foot_pins) == len(set(self.foot_pins)):
            raise ValueError(f"foot_pins must give each of the {len(self.foot_geoms)} foot_geoms a pin of its own")
        return self

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The joints' names, in the order that every array follows."""
        return tuple(joint.name for joint in self.joints)

    @property
    def ids(self) -> tuple[int, ...]:
        """Each joint's servo ID."""
        return tuple(joint.id for joint in self.joints)

    @property
    def settings(self) -> tuple[ServoSettings, ...]:
        """Each joint's usual servo settings."""
        return tuple(joint.settings for joint in self.joints)

    @property
    def directions(self) -> Array:
        """Each joint's `direction`."""
        return np.array([joint.direction for joint in self.joints])

    @property
    def is_gripper(self) -> Array:
        """Each joint's `gripper`."""
        return np.array([joint.gripper for joint in self.joints])

    @property
    def home(self) -> Array:
        """The pose that motion starts from, in rad."""
        return np.array([joint.home for joint in self.joints])

    @property
    def rest(self) -> Array:
        """The pose in which the robot can go limp, in rad."""
        return np.array([joint.rest for joint in self.joints])

    @property
    def stand(self) -> Array:
        """The pose in which a walker is stopped, in rad."""
        return self._pose("stand", otherwise=self.home)

    @property
    def stand_tall(self) -> Array:
        """The same for a gait that walks with straighter legs, in rad."""
        return self._pose("stand_tall", otherwise=self.stand)

    @property
    def stand_tallest(self) -> Array:
        """The same for a gait whose legs are nearly straight, in rad."""
        return self._pose("stand_tallest", otherwise=self.stand_tall)

    def _pose(self, name: str, otherwise: Array) -> Array:
        stated = np.array([getattr(joint, name) for joint in self.joints], float)
        return np.where(np.isnan(stated), otherwise, stated)

    @property
    def limits(self) -> Array:
        """Shape (joints, 2): low and high."""
        return np.array([joint.range for joint in self.joints])

    @property
    def links(self) -> tuple[str, ...]:
        """Names of the robot's own bodies that can move and that have a mass."""
        model = compiled_model(self.mjcf)
        joints = [model.joint(index) for index in range(model.njnt)]
        roots = {model.body_rootid[j.bodyid[0]] for j in joints if self.find_joint(j.name) is not None}
        bodies = (model.body(index) for index in range(model.nbody) if model.body_rootid[index] in roots)
        return tuple(body.name for body in bodies if body.name and body.weldid[0] and body.mass[0] > LEAST_MASS)

    def find_joint(self, name: str) -> int | None:
        """The index of the joint that has this name or alias, in any letter case."""
        for index, joint in enumerate(self.joints):
            if name == joint.name:  # The usual case, which a fit asks for thousands of times.
                return index
        wanted = name.strip().casefold()
        for index, joint in enumerate(self.joints):
            if wanted in (known.casefold() for known in (joint.name, *joint.aliases)):
                return index
        return None

    def joint_named(self, name: str) -> Joint:
        """The joint that has this name, alias or ID. Raises InputError."""
        index = self.ids.index(int(name)) if name in map(str, self.ids) else self.find_joint(name)
        if index is None:
            raise InputError(f"the {self.title} has no joint {name!r}.\nUse one of {', '.join(self.joint_names)}.")
        return self.joints[index]

    def command(self, name: str, *arguments: object, port: str | None) -> str:
        """A shell command for this robot on `port`. It names the robot unless the servos' IDs do, once set up."""
        is_told_by_ids = self.source in RECOGNISED and len(self.joints) > 1 and name != "setup"
        return shell_command(name, *arguments, port=port, robot=None if is_told_by_ids else self.source)


def load_robot(name: StrPath | Robot) -> Robot:
    """A built-in robot by name, or the robot that a TOML file describes."""
    if isinstance(name, Robot):
        return name
    key = str(name).casefold().replace("_", "-").replace("so-10", "so10")
    if key in BUILT_IN:
        return _built_in(key)
    if not Path(name).is_file():
        raise InputError(f"unknown robot {str(name)!r}.\nUse one of {', '.join(BUILT_IN)}, or a robot's TOML file.")
    return _read(Path(name), source=str(Path(name).resolve()))


@cache
def _built_in(name: str) -> Robot:
    return _read(shipped("sim", f"{name}.toml"), source=name)


def _read(path: Path, source: str) -> Robot:
    """A description with `based_on` takes from that built-in robot every top-level key that it leaves out."""
    content = read_toml(path)
    if (base := content.pop("based_on", None)) is not None:
        if base not in BUILT_IN:
            raise InputError(f"{path} is based on the unknown robot {base!r}.\nUse one of {', '.join(BUILT_IN)}.")
        content = _built_in(base).model_dump() | content
    robot = validated(Robot, content, path, "robot description")
    return robot.model_copy(update={"mjcf": (path.parent / robot.mjcf).resolve(), "source": source})
