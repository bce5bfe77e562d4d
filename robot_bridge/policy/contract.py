"""What a policy expects: its observations, actions, rate and servo settings. See docs/contracts.md."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from robot_bridge.files import Document
from robot_bridge.policy.motion import Motion
from robot_bridge.robot.settings import ServoSettings

METADATA_KEY = "robot_bridge.contract"
EVERY_JOINT = "*"
MAX_HISTORY = 1000
MAX_WIDTH = 100_000


def _ordered(bounds: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = bounds
    if low is not None and high is not None and low > high:
        raise ValueError("a clip runs from low to high")
    return bounds


def plain_word(word: Any) -> Any:
    return word.strip().casefold() if isinstance(word, str) else word


AnyCase = BeforeValidator(plain_word)

Bounds = Annotated[tuple[float | None, float | None], AfterValidator(_ordered)]
"""Low and high; null leaves that side open."""

Numbers = float | tuple[float, ...]
"""One number for all values, or one for each."""

JointName = str | Annotated[int, Field(ge=0)]
"""A joint's name or alias, or its place in the robot's description, from 0."""

Pose = tuple[float, ...] | dict[str, float]
"""Radians: a list in the order of the contract's joints, or by name."""


class Term(Document):
    """One part of the observation: `scale * clip(reading + offset)`, stacked `history` deep."""

    kind: Annotated[str, AnyCase]
    label: str | None = Field(None, description="The trainer's own name for it")
    input: str | None = Field(None, description="The network input that it goes to, if there are several")
    joints: tuple[JointName, ...] | None = Field(None, min_length=1)
    relative: bool = Field(False, description="Joint angles are taken from the default pose")
    names: tuple[str, ...] = Field((), description="Of commands or outside values")
    period: float | None = Field(None, gt=0, description="Seconds a cycle of a phase")
    width: int | None = Field(None, ge=1, le=MAX_WIDTH)
    quaternion: Annotated[Literal["wxyz", "xyzw"], AnyCase] = "wxyz"
    offset: Numbers = 0.0
    clip: Bounds | None = None
    scale: Numbers = 1.0
    history: int = Field(1, ge=1, le=MAX_HISTORY)
    order: Annotated[Literal["oldest_first", "newest_first"], AnyCase] = "oldest_first"
    delay: int = Field(0, ge=0, le=MAX_HISTORY, description="Ticks by which even the newest value is old")
    shift: float = Field(0.0, description="The share of its cycle at which a phase starts")
    sine_first: bool = Field(False, description="A phase reads sin, cos and not cos, sin")
    starts_at_zero: bool = Field(False, description="A phase reads (0, 0) on the first tick")

    @model_validator(mode="after")
    def _has_what_its_kind_needs(self) -> Self:
        if self.kind in ("command", "external") and not self.names:
            raise ValueError(f"a {self.kind} term needs `names`")
        if self.kind == "phase" and self.period is None:
            raise ValueError("a phase term needs `period`, in seconds")
        if self.relative and self.kind not in ("joint_position", "last_target"):
            raise ValueError("only joint_position and last_target can be `relative`")
        if self.joints and self.kind not in ("joint_position", "joint_speed", "last_target"):
            raise ValueError("only joint_position, joint_speed and last_target take `joints`")
        return self


class Action(Document):
    """`target = base + offset + scale * clip(action)`.

    The base is 0 (`absolute`), the default pose (`offset`), the last target (`incremental`) or the measured angle
    (`relative`).
    """

    mode: Annotated[Literal["absolute", "offset", "incremental", "relative"], AnyCase]
    joints: tuple[JointName, ...] | None = Field(None, min_length=1)
    output: str | None = Field(None, description="The network output to use, if there are several")
    clip: Bounds | None = None
    scale: Numbers = 1.0
    offset: Numbers = 0.0
    target_clip: Bounds | tuple[Bounds, ...] | None = Field(None, description="On `offset + scale * action`")
    binary: dict[str, tuple[float, float]] = Field({}, description="Radians for a negative action, and otherwise")
    speed_limit: float | None = Field(None, gt=0, description="Of the targets, in rad/s")
    smoothing: float = Field(0.0, ge=0, lt=1, description="The share of the last target that stays in the next")
    chunk: int = Field(1, ge=1, le=MAX_HISTORY, description="Ticks of actions in one output")
    execute: int | None = Field(None, ge=1, description="Ticks of a chunk that are used; default all")

    @model_validator(mode="after")
    def _executes_within_its_chunk(self) -> Self:
        if (self.execute or 1) > self.chunk:
            raise ValueError("`execute` cannot be more than `chunk`")
        return self


class Command(Document):
    """The range that training drew a command or an outside value from."""

    low: float | None = None
    high: float | None = None
    default: float | None = Field(None, description="Without one a command is 0, and an outside value must be given")

    @model_validator(mode="after")
    def _runs_from_low_to_high(self) -> Self:
        _ordered((self.low, self.high))
        return self


class Contract(Document):
    format_version: Literal[1] = 1
    name: str = ""
    robot: str | None = Field(None, description="The robot that it was trained for")
    rate: float = Field(ge=1, le=1000, description="Hz")
    joints: tuple[JointName, ...] | None = Field(None, min_length=1, description="Default: the robot's, in order")
    default_pose: Pose | None = Field(None, description="Default: the robot's home")
    start_pose: Pose | None = Field(None, description="Default: the default pose")
    units: Annotated[Literal["radians", "lerobot_degrees", "lerobot_normalised"], AnyCase] = "radians"
    gripper_span: tuple[float, float] | None = Field(None, description="Radians at LeRobot's 0 and 100")
    observations: tuple[Term, ...] = Field(min_length=1, max_length=256)
    history_layout: Annotated[Literal["by_term", "by_frame"], AnyCase] = "by_term"
    action: Action
    commands: dict[str, Command] = {}
    recurrent: dict[str, str] = Field({}, description="Each state input, and the output that feeds it")
    settings: dict[str, dict[str, int]] = Field({}, description="Servo registers, for * or a joint")
    supply_voltage: float | None = Field(None, gt=0, description="Of the servos that it was trained for")
    reference: Motion | None = Field(None, description="The motion that it means to follow")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for registers in self.settings.values():
            ServoSettings(**registers)
        if unused := self.commands.keys() - set(self.command_names):
            raise ValueError(f"no term observes the command {', '.join(sorted(unused))}")
        if self.gripper_span and self.gripper_span[0] == self.gripper_span[1]:
            raise ValueError("the two ends of `gripper_span` must differ")
        if self.history_layout == "by_frame":
            for terms in self.inputs.values():
                if len({(term.history, term.order) for term in terms}) > 1:
                    raise ValueError("with `by_frame`, all terms of an input need the same `history` and `order`")
        return self

    @property
    def command_names(self) -> tuple[str, ...]:
        """Commands and outside values, in order of first use."""
        return tuple(dict.fromkeys(name for term in self.observations for name in term.names))

    @property
    def inputs(self) -> dict[str | None, list[Term]]:
        """The terms of each network input."""
        names = dict.fromkeys(term.input for term in self.observations)
        return {name: [term for term in self.observations if term.input == name] for name in names}

    @property
    def action_joints(self) -> Sequence[JointName] | None:
        return self.action.joints or self.joints

    def to_json(self) -> str:
        """Without the entries that only repeat a default."""
        short = self.model_dump_json(indent=2, exclude_defaults=True)
        return short.replace("{", f'{{\n  "format_version": {self.format_version},', 1) + "\n"
