"""A stand-in for the person who moves a limp robot by hand when a command asks."""

import math

import numpy as np

from robot_bridge.emulator.emulator import HAND_SPEED, Emulator
from robot_bridge.maintenance.guide import PERIOD, HandStep
from robot_bridge.types import Array

ROCKING = math.radians(10)


class EmulatedOwner:
    """A `Guide` that does each step itself, a little on every call. It cannot plug servos in."""

    def __init__(self, emulator: Emulator) -> None:
        self._emulator, self._found = emulator, emulator.body.angles.copy()
        self._step: HandStep | None = None
        self._path: list[Array] = []

    def __call__(self, step: HandStep, status: str) -> bool:
        if step is not self._step:
            self._step, self._path = step, self._plan(step)
        if not self._path:
            return True
        self._emulator.hold_by_hand(self._path.pop(0), 2 * PERIOD)  # Until the command has read it.
        return False

    def _plan(self, step: HandStep) -> list[Array]:
        robot, start = self._emulator.robot, self._emulator.body.angles.copy()
        chosen = np.isin(robot.joint_names, step.joints)
        stops = np.array([self._emulator.body.joint_range(joint) for joint in range(len(start))])
        goals = {
            "sweep": [stops[:, 0], stops[:, 1], self._found],
            "align": [0 * start],
            "rock": [start - ROCKING, start + ROCKING],
        }.get(step.action, [])
        path = [start]
        for goal in (np.where(chosen, goal, start) for goal in goals):
            count = math.ceil(np.abs(goal - path[-1]).max() / (HAND_SPEED * PERIOD)) + 1
            path += [*np.linspace(path[-1], goal, count), *[goal] * 5]
        return path
