"""Motion as a goal for every tick, checked before it is played."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.identify.excitation.leans import leans
from robot_bridge.identify.excitation.signals import Signals, glide
from robot_bridge.identify.excitation.stances import Stance, Workspace
from robot_bridge.identify.excitation.swings import swings
from robot_bridge.identify.zeros.model import GravityModel
from robot_bridge.motion.guard import poses_along
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

PAUSE = 0.5  # s of stillness before each stretch, so that it begins at rest.
SWEEP_SPEED = 0.5  # rad/s on average, between stances
RINGING = 1.1  # A joint goes this much further than its goal.
SIZES = (1, 0.8, 0.6, 0.4, 0.2)  # Shares of a signal that are tried, until one is clear.

Kind = Callable[[Signals], Array]


@dataclass(frozen=True, eq=False)
class Stretch:
    """One kind of motion in one stance.

    Attributes:
        name: Which, as the recording notes it.
        goals: Radians, of shape (ticks, joints).
        held_out: Whether it is for scoring the fit, which then never sees it.
    """

    name: str
    goals: Array
    held_out: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    """Stretches that follow each other without a jump.

    Attributes:
        rate: Ticks a second.
        approach: Waypoints from where the robot will be to the first goal.
        stretches: In order.
    """

    rate: float
    approach: tuple[Array, ...]
    stretches: tuple[Stretch, ...]

    @property
    def seconds(self) -> float:
        """How long the stretches take."""
        return sum(len(stretch.goals) for stretch in self.stretches) / self.rate


def tick_rate(robot: Robot) -> float:
    """Reading the setpoint and current as well takes 0.26 ms a servo on the wire, and a small host needs time too."""
    return 100.0 if len(robot.joints) <= 8 else 50.0 if len(robot.joints) <= 24 else 25.0


def plan_leans(workspace: Workspace, model: GravityModel, found_at: Array) -> Plan:
    """The motion that shows the zeros of an arm `found_at` a pose. It ends where it begins, near home."""
    centre, rate = workspace.near_home(), tick_rate(workspace.guard.robot)
    goals = centre + _between_pauses(leans(centre, workspace, model, rate), rate)
    return Plan(rate, tuple(_route(workspace, found_at, centre)), (Stretch("leans, near home", goals),))


def make_plan(workspace: Workspace, found_at: Array, seed: int = 0) -> Plan:
    """The motion that shows the servos of a robot `found_at` a pose. `seed` changes the signals, not the stances.

    The gentlest stance comes first. Held-out stretches are spread throughout, so a run that ends early has some, and
    one is in a stance that the fit never sees.
    """
    middle, light, heavy, reverse = workspace.stances()
    fitted = Signals.ramps, Signals.reversals, Signals.steps, Signals.chirp
    writer = _Writer(workspace, light, np.random.default_rng(seed))
    approach = _route(workspace, found_at, light.centre)
    writer.visit(light, fitted, Signals.multisine)
    writer.add("swings", swings(light, workspace, writer.rate))
    writer.visit(heavy, fitted, Signals.reaches)
    writer.visit(reverse, fitted, Signals.random_steps)
    if workspace.guard.robot.kind != "arm":  # An arm's leans have passed through its loads both ways already.
        writer.visit(heavy, (), None)
    writer.visit(middle, (), Signals.jitter)
    return Plan(writer.rate, tuple(approach), tuple(writer.stretches))


class _Writer:
    def __init__(self, workspace: Workspace, stance: Stance, rng: np.random.Generator) -> None:
        self._workspace, self._guard, self._stance, self._rng = workspace, workspace.guard, stance, rng
        self.rate = tick_rate(self._guard.robot)
        self.stretches: list[Stretch] = []

    def visit(self, stance: Stance, fitted: tuple[Kind, ...], held_out: Kind | None) -> None:
        if stance is not self._stance:
            self._sweep_to(stance)
        signals = Signals(stance, self._workspace.duty, self.rate, self._rng)
        for kind in (*fitted, held_out):
            if kind:
                self.add(kind.__name__.replace("_", " "), kind(signals), kind is held_out)

    def add(self, name: str, signal: Array, held_out: bool = False) -> None:
        """A stance's room is only sampled, so check the very goals, and shrink a motion that would touch."""
        signal = _between_pauses(signal, self.rate)
        centre, path = self._stance.centre, poses_along(RINGING * signal)
        size = next((size for size in SIZES if self._guard.is_clear(centre + size * path).all()), None)
        if size is None:
            raise _no_way(self._guard.robot, f"has no room for {name}")
        self.stretches.append(Stretch(f"{name}, {self._stance.name}", centre + size * signal, held_out))

    def _sweep_to(self, stance: Stance) -> None:
        """The slow move between stances shows how friction grows with load."""
        route = _route(self._workspace, self._stance.centre, stance.centre)
        legs = [
            glide(start, end, max(np.abs(end - start).max() / SWEEP_SPEED, PAUSE), self.rate)
            for start, end in pairwise([self._stance.centre, *route])
        ]
        self.stretches.append(Stretch(f"sweep to {stance.name}", np.vstack(legs)))
        self._stance = stance


def _between_pauses(signal: Array, rate: float) -> Array:
    pause = np.zeros((round(PAUSE * rate), signal.shape[1]))
    return np.vstack([pause, signal, pause[: len(pause) // 2]])


def _route(workspace: Workspace, start: Array, goal: Array) -> list[Array]:
    route = workspace.guard.route(start, goal)
    if route is None:
        raise _no_way(workspace.guard.robot, "has no clear way to its next pose")
    workspace.require_bearable(poses_along(np.array([start, *route])))
    return route


def _no_way(robot: Robot, problem: str) -> InputError:
    advice = "Start it from its rest pose. Check the table's height, and the shapes in its model."
    return InputError(f"the {robot.title} {problem}.\n{advice}")
