"""Whether a world does what its name says. One that changes nothing, or less, would pass for robustness."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate.population import Population
from robot_bridge.evaluate.worlds import REGISTERS, Change, Settings, World
from robot_bridge.physics.mjcf_actuators import MJCF_PARAMETERS, NO_TORQUE_LIMIT
from robot_bridge.profile.parameters import FIRST_PUSH, MASS, PARAMETERS, SERVO_PARAMETERS
from robot_bridge.profile.robot_params import EVERY_LINK, RobotParams, operated
from robot_bridge.types import Array

SHORTEST_PUSHED_RUN = FIRST_PUSH + 0.1


@dataclass(frozen=True, eq=False)
class WorldChecker:
    """Checks worlds that will meet these `robots` of the `population`, in runs of `duration` seconds."""

    population: Population
    robots: Collection[RobotParams]
    duration: float

    def checked(self, world: World, settings: Settings | None) -> tuple[World, list[str]]:
        """The world as it will be run, and the parameters that it skips. Raises InputError.

        Only a built-in world may skip changes that have no effect here, and one must be left. `settings` are a
        policy's. Without them, changes to registers go unchecked.
        """
        kept, idle = replace(world, changes=()), {}
        for change in map(self._with_link, world.changes):
            if why := self._why_idle(change, kept, settings):
                idle[change.parameter] = why
                continue
            if change.parameter not in REGISTERS:
                _require_bounds(change, self._values(change, kept, self.population.nominal, settings), world)
            kept = replace(kept, changes=(*kept.changes, change))
        if idle and not (world.built_in and kept.changes):
            raise InputError(next(iter(idle.values())))
        kept.applied(self.population.nominal, settings or self.population.nominal.settings, 0)
        return kept, list(idle)

    def accepts(self, world: World, settings: Settings) -> bool:
        """Whether `checked` lets the world pass."""
        try:
            self.checked(world, settings)
        except InputError:
            return False
        return True

    def _with_link(self, change: Change) -> Change:
        """A link's name may be in any letter case, like a joint's."""
        links = self.population.links
        if change.parameter != MASS or change.target in (None, EVERY_LINK, *links):
            return change
        for link in links:
            if link.casefold() == str(change.target).strip().casefold():
                return change._replace(target=link)
        raise InputError(f"the model has no moving link {change.target!r}.\nUse one of {', '.join(links)}.")

    def _why_idle(self, change: Change, earlier: World, settings: Settings | None) -> str | None:
        population, nominal, name = self.population, self.population.nominal, change.parameter
        if not population.law and name not in MJCF_PARAMETERS:
            return f"an MJCF's own actuators have no {name}.\nGive a `profile` to use the full servo model."
        if name not in population.parameters:
            return f"{name} has no effect in this model of the {population.robot.title}.\nLeave it out."
        if name == "push" and self.duration < SHORTEST_PUSHED_RUN:
            return f"the first push comes at {FIRST_PUSH:g} s.\nGive a `duration` of {SHORTEST_PUSHED_RUN:g} s or more."
        if change.operation == "replace" or (name in REGISTERS and settings is None):
            return None
        if name == "torque_limit" and (self._values(change, earlier, nominal, settings) >= NO_TORQUE_LIMIT).all():
            return "the model has no forcerange to scale or shift.\nState a limit, like torque_limit=1.86."
        if change.operation == "scale" and not any(
            self._values(change, earlier, params, settings).any() for params in self.robots
        ):
            return f"{name} is 0 here, so a factor changes nothing.\nState a value, or a shift with +."
        return None

    def _values(self, change: Change, earlier: World, params: RobotParams, settings: Settings | None) -> Array:
        """What `change` acts on, after the world's `earlier` changes."""
        params, settings = earlier.applied(params, settings or params.settings, 0)
        if change.parameter in REGISTERS:
            return np.array([getattr(joint, change.parameter) for joint in settings[params.joints(change.target)]])
        if change.parameter in SERVO_PARAMETERS:
            return params.servos[change.parameter][params.joints(change.target)]
        return np.array([params.value(change.parameter, change.target)])


def _require_bounds(change: Change, old: Array, world: World) -> None:
    """A robot would stop at the bound, under a name that says otherwise."""
    unit, _, lowest, highest = PARAMETERS[change.parameter]
    new = operated(old, np.array([[change.low], [change.high]]), change.operation)
    if (wrong := new[(new < lowest) | (new > highest)]).size:
        bounds = f"from {lowest:g} to {highest:g} {unit}".strip() + ("; write 20 ms as 20ms" if unit == "s" else "")
        raise InputError(f"{change.parameter} cannot be {wrong[0]:g}, as in {world.name}.\nKeep it {bounds}.")
