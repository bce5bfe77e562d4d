"""What an evaluation is asked to simulate."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from numpy.typing import ArrayLike

from robot_bridge.errors import InputError, require_seed
from robot_bridge.evaluate.world_syntax import Sweeps, Worlds, read_sweeps, read_worlds
from robot_bridge.evaluate.worlds import UNCHANGED, World
from robot_bridge.motion.config import SafetyOptions

MAX_RUNS = 100_000  # For each policy.
BOUNDS = {
    "plants": (0, 10_000),
    "duration": (0.02, 600),
    "settle": (0, 10),
    "tolerance": (1e-6, 360),
    "rated_torque": (0.01, 100),
}


@dataclass(frozen=True)
class EvaluateConfig:
    """The runs that every policy of an evaluation gets.

    Attributes:
        sweeps: One world for each value of a parameter: `{"torque_limit": [3.23, 1.86]}`, or texts as on the command
            line. A value is a number, a `(low, high)` to draw from, a `Scale`, a `Shift` or a text such as "+20ms".
        worlds: Worlds of several changes, by name: `{"tired": {"voltage": 6.5, "mass": 1.1}}`. Or built-in worlds'
            names, and texts as on the command line.
        plants: How many simulated robots are drawn from the ranges, for the verdict and for each world. By default the
            verdict gets 32, and each world the nominal robot alone.
        commands: The policy's commands and goals, such as `{"vx": 0.15}`, which is a walking policy's default.
        duration: The length of a run, in s.
        settle: How long the start pose is held before each run, in s. By default 0.5.
        seed: Chooses the simulated robots, their noise and their pushes.
        sensitivity: Whether to find what each policy is most sensitive to, at a cost of about 50 runs.
        tolerance: The error under which an arm passes: degrees for tracking (2), or metres for a reach (0.02).
        rated_torque: The torque that the joints' use is counted against, in N m. By default the servo's catalogue's.
    """

    sweeps: Sweeps = ()
    worlds: Worlds = ()
    plants: int | None = None
    commands: Mapping[str, ArrayLike] | None = None
    duration: float = 5.0
    settle: float | None = None
    seed: int = 0
    sensitivity: bool = True
    tolerance: float | None = None
    rated_torque: float | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in BOUNDS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"`{name}` cannot be {value}.\nGive a value from {low:g} to {high:g}.")
        require_seed(self.seed)
        if len(self.all_worlds) * (self.plants or 1) > MAX_RUNS:
            raise InputError(
                f"that is over the limit of {MAX_RUNS} runs a policy.\nUse fewer scenarios or robots (`plants`)."
            )
        names = [world.name for world in (UNCHANGED, *self.all_worlds)]
        if len(set(names)) < len(names):
            raise InputError(f"two scenarios have the same name.\nGive each once, and call none {UNCHANGED.name!r}.")

    @cached_property
    def all_worlds(self) -> list[World]:
        """Those of the sweeps, and then the others."""
        return [*read_sweeps(self.sweeps), *read_worlds(self.worlds)]


class EvaluateOptions(SafetyOptions, total=False):
    """The fields of `EvaluateConfig` and of `SafetyConfig`, which `evaluate` also takes one by one."""

    sweeps: Sweeps
    worlds: Worlds
    plants: int | None
    commands: Mapping[str, ArrayLike] | None
    duration: float
    settle: float | None
    seed: int
    sensitivity: bool
    tolerance: float | None
    rated_torque: float | None


def split_options(options: Mapping[str, Any]) -> tuple[SafetyOptions, dict[str, Any]]:
    """Those of a command's keywords that are fields of `SafetyConfig`, and the others."""
    limits = {name: value for name, value in options.items() if name in SafetyOptions.__annotations__}
    return cast(SafetyOptions, limits), {name: value for name, value in options.items() if name not in limits}
