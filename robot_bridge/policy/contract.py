"""What a policy expects: its observations, actions, rate and servo settings. See docs/contracts.md."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from robot_bridge.files import Document
from robot_bridge.frames.frame import Frame
from robot_bridge.motion.config import STRONGEST_GRIP, WEAKEST_GRIP
from robot_bridge.policy.motion import Motion
from robot_bridge.robot.settings import ServoSettings

METADATA_KEY = "robot_bridge.contract"
EVERY_JOINT = "*"
OBJECT = "object"
OBJECT_SENSOR, OBJECT_PLACE = "object_position", ("object_x", "object_y", "object_z")
GOAL = ("goal_x", "goal_y", "goal_z")
PER_JOINT = ("joint_position", "joint_speed", "joint_load", "last_target", "past_action")
MAX_HISTORY = 1000
MAX_WIDTH = 100_000
IMAGE = "image"
OUTSIDE_KINDS = ("external", "object_from_tip")
IMAGE_OPTIONS = ("camera", "resolution", "crop", "size", "resize", "colours", "layout")
MAX_IMAGE_HISTORY = 64
LARGEST_SIDE = 4096  # pixels
USUAL_RESOLUTION = (480, 640)


def _ordered(bounds: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = bounds
    if low is not None and high is not None and low > high:
        raise ValueError("a clip runs from low to high")
    return bounds


def _inside_the_picture(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    top, left, height, width = box
    if min(top, left) < 0 or min(height, width) <= 0 or round(max(top + height, left + width), 6) > 1:
        raise ValueError("it does not lie inside the picture")
    return box


def _with_one_message(crop: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Pydantic would give one for each thing that a crop can be."""
    try:
        return validate(crop)
    except ValidationError:
        raise ValueError(
            'a crop is "centre", or [top, left, height, width] in shares of the picture, such as [0, 0.125, 1, 0.75]'
        ) from None


def plain_word(word: Any) -> Any:
    """Text without its letter case and outer spaces. Anything else is left for validation to refuse."""
    return word.strip().casefold() if isinstance(word, str) else word


def _in_our_spelling(word: Any) -> Any:
    word = plain_word(word)
    return {"center": "centre", "grey": "gray"}.get(word, word) if isinstance(word, str) else word


AnyCase = BeforeValidator(plain_word)
AnySpelling = BeforeValidator(_in_our_spelling)

Side = Annotated[int, Field(ge=1, le=LARGEST_SIDE)]
Box = Annotated[tuple[float, float, float, float], AfterValidator(_inside_the_picture)]
Crop = Annotated[Box | Literal["centre"] | None, AnySpelling, WrapValidator(_with_one_message)]

Bounds = Annotated[tuple[float | None, float | None], AfterValidator(_ordered)]
"""Low and high; null leaves that side open."""

Numbers = float | tuple[float, ...]
"""One number for all values, or one for each."""

Share = Annotated[float, Field(ge=0, lt=1)]

JointName = str | Annotated[int, Field(ge=0)]
"""A joint's name or alias, or its place in the robot's description, from 0."""

Pose = tuple[float, ...] | dict[str, float]
"""Radians: a list in the order of the contract's joints, or by name."""


class Term(Document):
    """One part of the observation: `scale * clip(reading + offset)`, stacked `history` ticks deep.

    Each field's description says what it is. docs/contracts.md lists the kinds, and the units of their readings.
    """

    kind: Annotated[str, AnyCase]
    label: str | None = Field(None, description="The trainer's own name for it")
    input: str | None = Field(None, description="The network input that it goes to, if there are several")
    joints: tuple[JointName | None, ...] | None = Field(None, min_length=1, description="Null is a passive joint")
    sensor: str | None = Field(None, description="The name of one of the user's own sensors")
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
    axes: Annotated[Literal["base", "tip"], AnyCase] = Field("base", description="Along which object_from_tip measures")
    camera: str | None = Field(None, pattern=r"^[^=]+$", description="The name of an image's camera")
    resolution: tuple[Side, Side] | None = Field(None, description="Height and width to ask of the camera")
    crop: Crop = Field(None, description="Top, left, height, width")
    size: tuple[Side, Side] | None = Field(None, description="An image's height and width. Default: the network's")
    resize: Annotated[Literal["area", "linear", "cubic", "nearest"], AnyCase] = "area"
    colours: Annotated[Literal["rgb", "bgr", "gray"] | None, AnySpelling] = None
    layout: Annotated[Literal["chw", "hwc"] | None, AnyCase] = Field(None, description="Default: the network's")

    @property
    def ages(self) -> range:
        """How many ticks old each frame of its history is, in the order that the network takes them."""
        newest_first = range(self.delay, self.delay + self.history)
        return newest_first if self.order == "newest_first" else newest_first[::-1]

    @model_validator(mode="before")
    @classmethod
    def _names_its_object(cls, given: Any) -> Any:
        if isinstance(given, dict) and plain_word(given.get("kind")) == "object_from_tip" and not given.get("names"):
            return given | {"names": OBJECT_PLACE}
        return given

    @model_validator(mode="after")
    def _is_an_image_or_has_no_options_of_one(self) -> Self:
        if self.kind != IMAGE:
            if given := [name for name in IMAGE_OPTIONS if getattr(self, name) != Term.model_fields[name].default]:
                raise ValueError(f"only an image term takes `{given[0]}`")
        elif not self.camera:
            raise ValueError('an image term needs the name of its "camera", such as "front"')
        elif self.width or self.names:
            raise ValueError("an image term takes no `width` or `names`: its size is the network's, or its `size`")
        elif self.history + self.delay > MAX_IMAGE_HISTORY:
            raise ValueError(f"an image's history and delay can be {MAX_IMAGE_HISTORY} ticks at most")
        return self

    @model_validator(mode="after")
    def _has_what_its_kind_needs(self) -> Self:
        if self.kind in ("command", "external") and not self.names:
            raise ValueError(f"a {self.kind} term needs `names`")
        if self.kind == "object_from_tip" and len(self.names) != len(OBJECT_PLACE):
            raise ValueError("an object_from_tip term has three `names`, for the object's x, y and z")
        if self.axes != "base" and self.kind != "object_from_tip":
            raise ValueError("only an object_from_tip term takes `axes`")
        if self.kind == "phase" and self.period is None:
            raise ValueError("a phase term needs `period`, in seconds")
        if self.relative and self.kind not in ("joint_position", "last_target"):
            raise ValueError("only joint_position and last_target can be `relative`")
        if self.joints and self.kind not in PER_JOINT:
            raise ValueError(f"only {', '.join(PER_JOINT)} take `joints`")
        if self.joints and None in self.joints and self.kind not in ("joint_position", "joint_speed"):
            raise ValueError("only joint_position and joint_speed can have a null among their `joints`")
        if self.kind == "sensor" and not (self.sensor and self.width):
            raise ValueError("a sensor term needs the name of its `sensor`, and its `width`")
        if self.sensor and self.kind != "sensor":
            raise ValueError("only a sensor term takes `sensor`")
        return self


class Action(Document):
    """How the network's output becomes joint targets: `target = base + offset + scale * clip(action)`.

    The base is 0 (`absolute`), the default pose (`offset`), the last target (`incremental`) or the measured angle
    (`relative`).
    """

    mode: Annotated[Literal["absolute", "offset", "incremental", "relative"], AnyCase]
    joints: tuple[JointName, ...] | None = Field(None, min_length=1)
    commanded: tuple[str, ...] = Field((), description="Joints that their own command turns, on top of any action")
    output: str | None = Field(None, description="The network output to use, if there are several")
    slice: tuple[NonNegativeInt, NonNegativeInt] | None = Field(None, description="Start and end, in its last axis")
    tanh: bool = Field(False, description="The output is a mean that the trainer squashed afterwards")
    clip: Bounds | None = None
    scale: Numbers = 1.0
    offset: Numbers = 0.0
    target_clip: Bounds | tuple[Bounds, ...] | None = Field(None, description="On `offset + scale * action`")
    binary: dict[str, Annotated[tuple[float, ...], Field(min_length=2, max_length=3)]] = Field(
        {}, description="Radians for an action below the threshold, and otherwise; then the threshold, if it is not 0"
    )
    speed_limit: PositiveFloat | tuple[PositiveFloat | None, ...] | None = Field(None, description="rad/s of targets")
    smoothing: Share | tuple[Share, ...] = Field(0.0, description="The share of the last target that stays")
    chunk: int = Field(1, ge=1, le=MAX_HISTORY, description="Ticks of actions in one output")
    execute: int | None = Field(None, ge=1, description="Ticks of a chunk that are used; default all")
    latency: float = Field(0.0, ge=0, le=60, description="Seconds from asking for a chunk to using it, at the least")
    blend: float | None = Field(None, ge=0, le=60, description="Seconds over which a jump between chunks is spread")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.execute or 1) > self.chunk:
            raise ValueError("`execute` cannot be more than `chunk`")
        if self.chunk == 1 and (self.latency or self.blend):
            raise ValueError("`latency` and `blend` are for a `chunk` of several ticks")
        if self.slice and self.slice[0] >= self.slice[1]:
            raise ValueError("`slice` runs from its first value to one past its last, as [0, 6] does")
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


class Goal(Document):
    """What the policy was trained to bring to `goal_x`, `goal_y` and `goal_z`."""

    body: str | None = Field(None, description="A body or site of the robot's model, or `object`. Default: the tip")
    offset: tuple[float, float, float] = Field((0.0, 0.0, 0.0), description="Metres from it, along its own axes")
    scored: bool = Field(True, description="False where nobody knows how the trained model's base was placed")


class Normalisation(Document):
    """What a trainer did to the whole observation outside its network: `clip((observation - mean) / std)`."""

    mean: Numbers
    std: PositiveFloat | tuple[PositiveFloat, ...]
    clip: Bounds | None = None


class Contract(Document):
    """What a policy expects: its rate, observations and actions, and how its joints relate to a robot's.

    Each field's description says what it is, and docs/contracts.md has examples. Angles are in rad.
    """

    format_version: Literal[1] = 1
    name: str = ""
    robot: str | None = Field(None, description="The robot that it was trained for")
    rate: float = Field(ge=1, le=1000, description="Hz")
    joints: tuple[JointName, ...] | None = Field(None, min_length=1, description="Default: the robot's, in order")
    frame: str | Frame | None = Field(None, description="The zeros and directions of its angles. Default: the robot's")
    default_pose: Pose | None = Field(None, description="Default: the robot's home")
    start_pose: Pose | None = Field(None, description="Default: the default pose")
    units: Annotated[Literal["radians", "lerobot_degrees", "lerobot_normalised"], AnyCase] = "radians"
    gripper_span: tuple[float, float] | None = Field(None, description="Radians at LeRobot's 0 and 100")
    observations: tuple[Term, ...] = Field(min_length=1, max_length=256)
    history_layout: Annotated[Literal["by_term", "by_frame"], AnyCase] = "by_term"
    observation_clip: Bounds | None = Field(None, description="On every value, after its term's scale")
    normalisation: Normalisation | None = Field(None, description="Applied last, if the network leaves it out")
    action: Action
    goal: Goal = Goal()
    commands: dict[str, Command] = {}
    recurrent: dict[str, str] = Field({}, description="Each state input, and the output that feeds it")
    settings: dict[str, dict[str, int]] = Field({}, description="Servo registers, for * or a joint")
    grip: float | None = Field(None, ge=WEAKEST_GRIP, le=STRONGEST_GRIP, description="The duty of a lasting grip")
    supply_voltage: float | None = Field(None, gt=0, description="Of the servos that it was trained for")
    reference: Motion | None = Field(None, description="The motion that it means to follow")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for registers in self.settings.values():
            ServoSettings(**registers)
        if unused := self.commands.keys() - set(self.command_names):
            raise ValueError(f"no term observes the command {', '.join(sorted(unused))}")
        if unknown := set(self.action.commanded) - set(self.command_names):
            raise ValueError(f"the commanded joint {', '.join(sorted(unknown))} needs a command of its name")
        if any(term.kind == "goal_error" for term in self.observations) and not set(GOAL) <= set(self.command_names):
            raise ValueError(f"a goal_error term needs another term with the names {', '.join(GOAL)}")
        if self.gripper_span and self.gripper_span[0] == self.gripper_span[1]:
            raise ValueError("the two ends of `gripper_span` must differ")
        if self.frame and self.units != "radians":
            raise ValueError("LeRobot's units have their own zeros and directions, so they take no `frame`")
        for terms in self.inputs.values():
            if len({term.kind == IMAGE for term in terms}) > 1:
                raise ValueError('an image cannot share an input with numbers: give its term an "input" of its own')
            if len({(term.size, term.colours, term.layout) for term in terms}) > 1:
                raise ValueError("the images of one input need the same `size`, `colours` and `layout`")
        if self.normalisation and self.cameras and all(term.kind == IMAGE for term in self.observations):
            raise ValueError("`normalisation` leaves images alone: give their terms an `offset` and a `scale`")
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
    def cameras(self) -> tuple[str, ...]:
        """Those of the image terms, in order of first use."""
        return tuple(dict.fromkeys(term.camera for term in self.observations if term.camera))

    @property
    def action_joints(self) -> Sequence[JointName] | None:
        """The joint of each action; None if they are the robot's, in order."""
        return self.action.joints or self.joints

    def to_json(self) -> str:
        """The text of a contract file, without the entries that only repeat a default."""
        short = self.model_dump_json(indent=2, exclude_defaults=True)
        return short.replace("{", f'{{\n  "format_version": {self.format_version},', 1) + "\n"
