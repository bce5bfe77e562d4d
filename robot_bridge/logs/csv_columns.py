"""Which of a CSV file's columns hold the time, and each joint's goal and position."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.logs.checks import NotALog
from robot_bridge.logs.config import LogConfig
from robot_bridge.logs.table import words
from robot_bridge.logs.titles import (
    ROLES,
    Role,
    Title,
    is_frame_count,
    is_sending_time,
    is_time,
    joint_labels,
    parse_title,
    role_rank,
)
from robot_bridge.logs.units import TIME_UNITS
from robot_bridge.robot.description import BUILT_IN, Robot, load_robot

MOST_SHOWN = 12
SIDES = {"left", "right"}


@dataclass(frozen=True)
class AngleColumns:
    """A file's columns, matched to a robot's joints.

    Attributes:
        robot: The robot whose joints they are.
        goals: By joint. Only a gripper may be missing.
        positions: Likewise.
        others: Each other signal that the file has for all those joints, by its name and then by joint.
        notes: What had to be assumed.
    """

    robot: Robot
    goals: dict[int, Title]
    positions: dict[int, Title]
    others: dict[str, dict[int, Title]]
    notes: tuple[str, ...]


def time_columns(titles: Sequence[str], config: LogConfig) -> list[int]:
    """The places of the columns that could be the rows' time."""
    if not (named := config.column_names.get("time")):
        clocks = [place for place, title in enumerate(titles) if is_time(title)]
        return clocks or [place for place, title in enumerate(titles) if is_frame_count(title)][:1]
    exact = [place for place, title in enumerate(titles) if words(title) == words(named)]
    return exact or [
        place
        for place, title in enumerate(titles)
        if [word for word in words(title) if word not in TIME_UNITS] == words(named)
    ]


def angle_columns(titles: Sequence[str], path: Path, config: LogConfig) -> AngleColumns:
    """The goals and positions of the robot that was named, or of the built-in one that the most titles fit."""
    robots = [config.named_robot] if config.named_robot else [load_robot(name) for name in BUILT_IN]
    attempts = [_Attempt(titles, robot, config) for robot in robots]
    best = max(attempts, key=lambda attempt: (not attempt.unknown_keys, len(attempt.candidates)))
    if best.unknown_keys:
        raise InputError(
            f"`columns` has {best.unknown_keys[0]!r}, which is no kind of column and no joint.\nUse time, goal, "
            f"position, or a joint of the robot, such as {best.robot.joint_names[0]}."
        )
    if config.named_robot and len(config.named_robot.joints) > 1 and not (best.candidates or config.column_names):
        _refuse_another_robot(titles, path, config.named_robot)
    return best.columns(path)


def _refuse_another_robot(titles: Sequence[str], path: Path, named: Robot) -> None:
    for robot in map(load_robot, BUILT_IN):
        if len(robot.joints) > 1 and len(_Attempt(titles, robot, LogConfig()).candidates) == 2 * len(robot.joints):
            raise InputError(
                f"{path} has the joints of the {robot.title}, not of the {named.title}."
                "\nUse the robot that made the log: give it as `robot`, or use its profile."
            )


class _Attempt:
    """The titles, read as those of one robot's log."""

    def __init__(self, texts: Sequence[str], robot: Robot, config: LogConfig) -> None:
        self.robot, self._config = robot, config
        self.unknown_keys: list[str] = []
        self._notes: list[str] = []
        self._is_lone = len(robot.joints) == 1
        self._labels = {} if self._is_lone else joint_labels(robot)
        self._exact: dict[tuple[Role, int], list[str]] = {}
        self._read_mapping()
        times = time_columns(texts, config)
        self._titles = [
            self._parsed(place, text)
            for place, text in enumerate(texts)
            if text and place not in times and not is_sending_time(text)
        ]
        self._by_role = {role: self._of_role(role) for role in ROLES}
        self._numbers = sorted({t.number for found in self._by_role.values() for t in found if t.number is not None})
        self._joint_of_number = self._numbering()
        self.candidates: dict[tuple[Role, int], list[Title]] = {}
        for role, found in self._by_role.items():
            for title in found:
                if (joint := self._joint_of(title)) is not None:
                    self.candidates.setdefault((role, joint), []).append(title)
        for key, named in self._exact.items():
            self.candidates[key] = [title for title in self._titles if words(title.text) == named]

    def columns(self, path: Path) -> AngleColumns:
        """One goal and one position for each joint, or an error that shows what was found."""
        goals, positions = (dict(self._picked(role, path)) for role in ROLES)
        used = {title.place for title in (*goals.values(), *positions.values())}
        if len(used) < 2 * len(goals):
            raise InputError(f"`columns` picks one column of {path} twice.\nIts columns are {self._found()}.")
        others: dict[str, dict[int, Title]] = {}
        for title in self._titles:
            if title.place not in used and (joint := self._joint_of(title)) is not None and joint in goals:
                others.setdefault("_".join(title.signal), {})[joint] = title
        whole = {name: found for name, found in others.items() if len(found) == len(goals)}
        return AngleColumns(self.robot, goals, positions, whole, tuple(self._notes))

    def _read_mapping(self) -> None:
        """Keys that name a joint give its label in the titles, or with `.goal` or `.position` one whole title."""
        for key, text in self._config.column_names.items():
            name, _, role = key.partition(".")
            if key in ("time", *ROLES):
                continue
            if (joint := self.robot.find_joint(name)) is None or role not in ("", *ROLES):
                self.unknown_keys.append(key)
            elif role:
                self._exact["goal" if role == "goal" else "position", joint] = words(text)
            else:
                self._labels = {label: j for label, j in self._labels.items() if j != joint}
                self._labels["".join(words(text))] = joint

    def _parsed(self, place: int, text: str) -> Title:
        title = parse_title(place, text, self._labels)
        unsaid = words(self._config.arm or "") + (words(self.robot.joint_names[0]) if self._is_lone else [])
        return title._replace(signal=tuple(word for word in title.signal if word not in unsaid))

    def _of_role(self, role: Role) -> list[Title]:
        if named := self._config.column_names.get(role):
            return self._like(self._parsed(0, named.removesuffix("_N").replace("{n}", "").replace("{joint}", "")))
        taken = [self._parsed(0, self._config.column_names.get(other, "?")) for other in ROLES]
        free = [title for title in self._titles if not any(p.signal and p.signal == title.signal for p in taken)]
        ranks = [role_rank(title, role) for title in free]
        best = min((rank for rank in ranks if rank is not None), default=0)
        return [title for title, rank in zip(free, ranks, strict=True) if rank == best]

    def _like(self, pattern: Title) -> list[Title]:
        """The titles that say what `pattern` does, whichever joint they are of."""
        titles = [title for title in self._titles if pattern.unit in (None, title.unit)]
        if self._is_lone and pattern.number is not None:
            titles = [title for title in titles if title.number == pattern.number]
        same = [title for title in titles if title.signal == pattern.signal]
        return same or [title for title in titles if pattern.signal and set(pattern.signal) <= set(title.signal)]

    def _numbering(self) -> dict[int, int]:
        """The joint that each number in the titles stands for: by counting from 0, by servo ID, or from 1."""
        robot, numbers = self.robot, set(self._numbers)
        if self._is_lone:
            return dict.fromkeys(numbers, 0) if len(numbers) == 1 and not self._labels else {}
        count = len(robot.joints)
        for order in (range(count), robot.ids, range(1, count + 1)):
            needed = {number for number, joint in zip(order, robot.joints, strict=True) if not joint.gripper}
            shares_the_bus = order == robot.ids and self._config.named_robot is not None
            if needed <= numbers and (numbers <= set(order) or shares_the_bus):
                pairs = ", ".join(f"{n} {name}" for n, name in zip(order, robot.joint_names, strict=True))
                self._notes.append(f"The numbered columns are taken to be the {robot.title}'s joints: {pairs}.")
                return {number: joint for joint, number in enumerate(order)}
        return {}

    def _joint_of(self, title: Title) -> int | None:
        if title.number is not None:
            return self._joint_of_number.get(title.number)
        return 0 if self._is_lone and not self._labels else title.joint

    def _picked(self, role: Role, path: Path) -> Iterator[tuple[int, Title]]:
        for index, joint in enumerate(self.robot.joints):
            matches = self.candidates.get((role, index), [])
            if len(matches) > 1:
                texts = " and ".join(repr(title.text) for title in matches[:4])
                choice = "_".join([*matches[0].signal, *filter(None, [matches[0].unit])])
                raise InputError(
                    f"{path} has several {role} columns for {joint.name}: {texts}."
                    f'\nSay which, as in `columns="{role}={choice}"`.'
                )
            if matches:
                yield index, matches[0]
            elif not joint.gripper or any((either, index) in self.candidates for either in ROLES):
                raise self._missing(role, joint.name, path)

    def _missing(self, role: Role, joint: str, path: Path) -> InputError:
        found = f"Its columns are {self._found()}."
        if not self.candidates and len(self._numbers) > 1:
            robot = self._config.named_robot
            servos = f"the {robot.title}'s joints" if robot else "the joints of a built-in robot"
            numbers = ", ".join(map(str, self._numbers[:MOST_SHOWN]))
            return InputError(
                f"{path} holds servos {numbers}, which are not {servos}.\nTo read one as a servo on a bench, give this "
                f'file alone and that number, as in `columns="joint={self._numbers[0]}"`. Or give the `robot` that '
                'they belong to, and if need be each one\'s number, as in `columns="shoulder_pan=11,shoulder_lift=12"`.'
            )
        if not self._config.arm and {word for title in self._titles for word in title.signal} >= SIDES:
            return InputError(f'{path} seems to hold two arms. {found}\nChoose with `arm="left"` or `arm="right"`.')
        if not self._by_role[role] and not self._exact:
            # Results and other tables often lie beside logs, and have no goals.
            error = InputError if self._by_role["goal"] or self._config.column_names else NotALog
            return error(
                f"{path} does not say which columns are the {role}s. {found}\nName them, leaving out the joint's name "
                'or number, as in `columns="goal=NAME,position=NAME"`.'
            )
        if not self.candidates:
            return InputError(
                f"{path} names no joint of a robot that we know. {found}\nGive the `robot` that made it, or say what "
                'its titles call each joint, as in `columns="shoulder_pan=base,shoulder_lift=shoulder"`.'
            )
        return InputError(
            f"{path} has no {role} column for {joint} of the {self.robot.title}. {found}\nSay what the titles call "
            f'that joint, as in `columns="{joint}=NAME"`, or give the `robot` that made the log.'
        )

    def _found(self) -> str:
        """The titles in short: `pos_1` to `pos_6` are one entry."""
        signals: dict[tuple[str, ...], list[str]] = {}
        for title in self._titles:
            signals.setdefault(title.signal, []).append(title.text[:40])
        shown = [texts[0] if len(texts) == 1 else f"{texts[0]} to {texts[-1]}" for texts in signals.values()]
        return ", ".join(shown[:MOST_SHOWN]) + (" and more" if len(shown) > MOST_SHOWN else "")
