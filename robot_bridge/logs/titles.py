"""What a column's title says: which joint, which signal and which unit."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from robot_bridge.logs.table import words
from robot_bridge.logs.units import ANGLE_UNITS, TIME_UNITS, AngleUnit
from robot_bridge.robot.description import Robot

Role = Literal["goal", "position"]
ROLES: tuple[Role, Role] = ("goal", "position")

TIME_WORDS = {"t", "time", "timestamp", "stamp", "elapsed", "ts", "datetime"}
FRAME_WORDS = {"frame", "step", "tick", "sample"}
CLOCK_WORDS = {"date", "iso", "utc", "unix", "epoch", "wall", "monotonic"}
COMMAND_WORDS = {"command", "commands", "commanded", "cmd", "ctrl"}
GOAL_WORDS = {"goal", "goals", "target", "targets", "desired", "action", "actions"} | COMMAND_WORDS
ANGLE_WORDS = {"position", "positions", "pos", "angle", "angles", "q", "qpos"}
MEASURED_WORDS = {"measured", "actual", "present", "state", "states", "observation"}
# These count only in a file that has no column with one of the words above.
SECOND_GOAL_WORDS = {"leader", "setpoint", "reference", "ref", "des", "tgt", "sent"}
SECOND_MEASURED_WORDS = {"follower", "real", "meas", "obs", "read", "feedback", "encoder"}
FILLER_WORDS = {"joint", "j", "motor", "m", "servo", "id", "arm", "robot", "main"}
LONGEST_NAME = 8  # Words in a joint's name.


class Title(NamedTuple):
    """`goal elbow_flex (deg)` is the signal ("goal",) of a joint in a unit, and `pos (3)` has a number instead."""

    place: int
    text: str
    signal: tuple[str, ...]
    joint: int | None
    number: int | None
    unit: AngleUnit | None


def joint_labels(robot: Robot) -> dict[str, int]:
    """Each name and alias of `robot`'s joints, with no separators, and that joint's index."""
    named = ((name, index) for index, joint in enumerate(robot.joints) for name in (joint.name, *joint.aliases))
    return {"".join(words(name)): index for name, index in named}


def parse_title(place: int, text: str, labels: Mapping[str, int]) -> Title:
    """The title of the column at `place`. `labels` are as from `joint_labels`."""
    pieces = words(text)
    joint = number = None
    runs = [
        (first, end)
        for first in range(len(pieces))
        for end in range(first + 1, min(first + LONGEST_NAME, len(pieces)) + 1)
        if "".join(pieces[first:end]) in labels
    ]
    if runs:
        first, end = max(runs, key=lambda run: run[1] - run[0])
        joint, pieces = labels["".join(pieces[first:end])], pieces[:first] + pieces[end:]
    elif len(digits := [piece for piece in pieces if piece.isdecimal()]) == 1 and len(digits[0]) <= 3:
        number, pieces = int(digits[0]), [piece for piece in pieces if not piece.isdecimal()]
    unit = next((ANGLE_UNITS[piece] for piece in pieces if piece in ANGLE_UNITS), None)
    return Title(place, text, tuple(piece for piece in pieces if piece not in ANGLE_UNITS), joint, number, unit)


def role_rank(title: Title, role: Role) -> int | None:
    """0 if the title plainly has this role, 1 if it may where no other does, and None if it has not."""
    said = set(title.signal) - FILLER_WORDS
    if said & ANGLE_WORDS:  # In `current_position`, it is no current.
        said -= {"current"}
    first = ANGLE_WORDS | MEASURED_WORDS
    second = first | SECOND_MEASURED_WORDS
    is_surely = not said.isdisjoint(first)
    if role == "goal":
        if said.isdisjoint(GOAL_WORDS | SECOND_GOAL_WORDS):
            return None
        first, second, is_surely = first | GOAL_WORDS, second | GOAL_WORDS | SECOND_GOAL_WORDS, True
    if is_surely and said <= first and "current" not in title.signal:
        return 0
    names_a_joint = title.joint is not None or title.number is not None
    return 1 if said <= second and (said or names_a_joint) else None


def is_time(text: str) -> bool:
    """Whether a title is that of the time at which a row was read."""
    said = set(words(text))
    return bool(said - CLOCK_WORDS) and said <= TIME_WORDS | CLOCK_WORDS | TIME_UNITS.keys()


def is_frame_count(text: str) -> bool:
    """Whether a title is that of the rows' numbers, which stand for the time in a log that has no clock."""
    said = set(words(text)) - {"index", "idx", "number"}
    return len(said) == 1 and said <= FRAME_WORDS


def is_sending_time(text: str) -> bool:
    """Whether a title is that of the time at which a row's goal was sent, such as `sent_s`."""
    said = words(text)
    return "sent" in said and is_time(" ".join(word for word in said if word != "sent"))
