"""Policies that no careful owner would run."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from robot_bridge.emulator.emulator import Emulator
from robot_bridge.files import shipped
from robot_bridge.policy.contract import Action, Contract, Term
from robot_bridge.policy.inference import Inference
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array
from tools.soaking.cases import Command, Style

RATE = 50
SWAY = 0.005  # rad. Much more, at the wrong rate, rocks a Duck off its feet.
PLANTED = "planted by the soak"
# Where an SO-101's lift, elbow and wrist flex are sent, as low and high ends in rad.
INTO_THE_TABLE = (0.0, -1.0, -0.5), (1.7, 1.2, 1.6)
INTO_ITSELF = (-1.7, 1.2, 0.8), (0.3, 1.7, 1.7)


def unruly_policy(robot: Robot, seed: int, style: Style = "swing") -> Policy:
    """A policy in one of these styles.

    swing: An arm swings far past its limits and through the table. A Duck sways, and swings its head.
    jump: Random poses, each held for a moment.
    press, curl: Poses deep inside the table, or inside the arm itself. The jaw opens, and then stays shut or open.
    walk: The shipped gait.
    """
    if style == "walk":
        gait = _gait()
        return replace(gait, network=Inference(gait.network, gait.contract, robots=1))
    rng = np.random.default_rng(seed)
    actions = _swings(robot, rng) if style == "swing" else _poses(robot, style, rng)
    contract = Contract(rate=RATE, observations=[Term(kind="joint_position")], action=Action(mode="offset"))
    return Policy(contract, lambda observation: next(actions)[None])


@cache
def _gait() -> Policy:
    return load_policy(shipped("sim", "open-duck-gait.onnx"))


def _swings(robot: Robot, rng: np.random.Generator) -> Iterator[Array]:
    loose = np.array([robot.kind == "arm" or name == "head_yaw" for name in robot.joint_names])
    reach, rate = np.where(loose, rng.uniform(0.2, 4), SWAY), rng.uniform(0.5, 5, len(loose))
    return (reach * np.sin(rate * tick / RATE) for tick in itertools.count())


def _poses(robot: Robot, style: Style, rng: np.random.Generator) -> Iterator[Array]:
    low, high = robot.limits.T
    ticks, jaw = itertools.count(), rng.choice([low[-1], low[-1], high[-1]])
    while True:
        pose, seconds = rng.uniform(low, high), rng.uniform(0.1, 0.9)
        if style != "jump":
            pose[1:4] = rng.uniform(*(INTO_THE_TABLE if style == "press" else INTO_ITSELF))
            seconds *= 3
        for tick in itertools.islice(ticks, round(seconds * RATE)):
            if style != "jump":
                pose[-1] = high[-1] if tick < RATE / 2 else jaw
            yield pose - robot.home


class TimedPolicy:
    """A command's policy, which has its mishap and notes the robot's time at each tick.

    Attributes:
        policy: What to give to `run`.
        tick_times: When each tick began, in seconds of the emulator's time.
        mishap_time: When the mishap began, or infinity if it has not.
    """

    def __init__(self, emulator: Emulator, command: Command, seed: int) -> None:
        self._emulator, self._command = emulator, command
        self.tick_times: list[float] = []
        self.mishap_time = math.inf
        plain = unruly_policy(emulator.robot, seed, command.style)
        self._network: Callable[..., Array] = plain.network
        contract = plain.contract
        if command.acceleration:
            contract = contract.model_copy(update={"settings": {"*": {"acceleration": command.acceleration}}})
        self.policy = replace(plain, contract=contract, network=self._act)

    def _act(self, observation: Array) -> Array:
        command, action = self._command, self._network(observation)
        self.tick_times.append(self._emulator.time)
        if command.mishap is None or len(self.tick_times) != command.mishap_tick + 1:
            return action
        self.mishap_time = self._emulator.time
        match command.mishap:
            case "raise":
                raise ZeroDivisionError(PLANTED)
            case "interrupt":
                raise KeyboardInterrupt(PLANTED)
            case "nan":
                return action + np.nan
        self._emulator.wait(command.stall)
        return action
