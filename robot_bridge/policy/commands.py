"""The values that reach a policy from outside: steering commands, goals and object poses."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.errors import InputError
from robot_bridge.policy.contract import OUTSIDE_KINDS, Command, Contract
from robot_bridge.types import Array

ALIASES = {"yaw": "wz", "yaw_rate": "wz", "vyaw": "wz", "lin_vel_x": "vx", "lin_vel_y": "vy", "ang_vel_z": "wz"}
GROUP_ALIASES = {"cube": "object"}


class Commands:
    """The present value of each steering command and outside value that a contract observes.

    Args:
        contract: Names them, and gives their ranges and defaults.
        robots: The size of a batch, or None for one robot.

    Attributes:
        names: In order of first use. `low`, `high` and `default` are in that order too.
        steering: Which of them are steering commands, and not outside values.
        values: Of shape (names,), or (robots, names) for a batch. An outside value is NaN until it is given.
    """

    def __init__(self, contract: Contract, robots: int | None = None) -> None:
        self.names = contract.command_names
        self._terms = [term for term in contract.observations if term.names]
        stated = [contract.commands.get(name, Command()) for name in self.names]
        outside = {name for term in contract.observations if term.kind in OUTSIDE_KINDS for name in term.names}
        self.steering = np.array([name not in outside for name in self.names], bool)
        self.low = np.array([-np.inf if command.low is None else command.low for command in stated])
        self.high = np.array([np.inf if command.high is None else command.high for command in stated])
        self.default = np.array([command.default for command in stated], float).clip(self.low, self.high)
        # Even outside the trained range: with no command, or a lost gamepad, the robot must not be told to move.
        self.default[self.steering & np.isnan(self.default)] = 0
        self.values = self.default.copy() if robots is None else np.tile(self.default, (robots, 1))

    def set(self, values: Mapping[str, ArrayLike]) -> list[str]:
        """Change the named values, and return a note on each that was clipped to its trained range.

        `goal` stands for every name that starts with `goal_`, and a term's label for all of its names. A batch takes
        one value for all, or one a robot.
        """
        changed, notes = self.values.copy(), []
        for name, value in values.items():
            columns = self._columns(name)
            try:
                given = np.asarray(value, float)
                columns = self._whole_term(columns, given)
                given = given[..., None] if len(columns) == 1 else given
                if given.shape[-1:] != (len(columns),) or not np.isfinite(given).all():
                    raise ValueError
                changed[..., columns] = given
            except (TypeError, ValueError):
                wanted = ", ".join(self.names[column] for column in columns)
                raise InputError(
                    f"{name} cannot be {value!s}.\nGive one finite number for each of: {wanted}."
                ) from None
            notes += [
                f"{self.names[c]} is held to the range that the policy was trained on, "
                f"{self.low[c]:g} to {self.high[c]:g}."
                for c in columns
                if changed[..., c].min() < self.low[c] or changed[..., c].max() > self.high[c]
            ]
            changed[..., columns] = changed[..., columns].clip(self.low[columns], self.high[columns])
        self.values[...] = changed
        return notes

    def zero(self) -> None:
        """Put the steering commands back to their defaults. Outside values stay."""
        self.values[..., self.steering] = self.default[self.steering]

    def require(self) -> None:
        """Refuse to go on while an outside value has never been given."""
        if missing := [name for column, name in enumerate(self.names) if np.isnan(self.values[..., column]).any()]:
            example = " ".join(f'`command="{text}"`' for text in self._examples(missing))
            raise InputError(f"the policy needs {', '.join(missing)} from outside.\nGive them: {example}")

    def _examples(self, missing: list[str]) -> list[str]:
        """Such as `goal=X,Y,Z` where a whole group is missing."""
        examples = []
        for name in missing:
            group = name.rpartition("_")[0]
            members = [member for member in self.names if member.startswith(f"{group}_")]
            if group and len(members) > 1 and set(members) <= set(missing) and group not in self.names:
                parts = [member.removeprefix(f"{group}_").upper() for member in members]
                examples.append(f"{group}={','.join(f'V{part}' if part.isdecimal() else part for part in parts)}")
            else:
                examples.append(f"{name}=VALUE")
        return list(dict.fromkeys(examples))

    def _whole_term(self, columns: list[int], given: Array) -> list[int]:
        """A group that starts a term, as a pose's position does, may be given with the rest of that term."""
        for term in self._terms:
            whole = [self.names.index(name) for name in term.names]
            if len(columns) > 1 and whole[: len(columns)] == columns and given.shape[-1:] == (len(whole),):
                return whole
        return columns

    def _columns(self, name: str) -> list[int]:
        known = [known.casefold() for known in self.names]
        wanted = name.strip().casefold()
        for exact in (wanted, ALIASES.get(wanted)):
            if exact in known:
                return [known.index(exact)]
        for term in self._terms:
            if (term.label or "").casefold() == wanted and not any(one.startswith(f"{wanted}_") for one in known):
                # A pose's label stands for its position, unless all of its values are given.
                position = term.names[:3] if term.names[0].endswith("_x") else term.names
                return [self.names.index(member) for member in position]
        for prefix in (wanted, GROUP_ALIASES.get(wanted, wanted)):
            if group := [column for column, member in enumerate(known) if member.startswith(f"{prefix}_")]:
                return group
        advice = f"Use one of {', '.join(self.names)}." if self.names else "Leave it out: this policy takes none."
        raise InputError(f"the policy has no command {name!r}.\n{advice}")


def parse_commands(texts: Iterable[str]) -> dict[str, float | list[float]]:
    """Values by name, for `Commands.set`, from texts such as `vx=0.15`, `vx=0.1,wz=0.3` and `goal=0.2,0,0.1`."""
    commands: dict[str, list[float]] = {}
    for text in texts:
        numbers = None
        try:
            for part in text.split(","):
                name, equals, number = part.rpartition("=")
                if equals:
                    numbers = commands[name.strip()] = []
                if numbers is None:
                    raise ValueError
                numbers.append(float(number))
        except ValueError:
            raise InputError(f"cannot read the command {text!r}.\nWrite it like vx=0.15 or goal=0.2,0,0.1.") from None
    return {name: numbers[0] if len(numbers) == 1 else numbers for name, numbers in commands.items()}
