"""A policy at work on one robot or a batch: state in, joint targets out."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.policy.action import Actor
from robot_bridge.policy.checks import is_crosswise, require_fit
from robot_bridge.policy.commands import Commands
from robot_bridge.policy.inference import Inference
from robot_bridge.policy.joints import JointMap
from robot_bridge.policy.network import Network
from robot_bridge.policy.observation import Observer
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.terms import KINDS, Tick
from robot_bridge.robot.description import Robot
from robot_bridge.robot.state import State
from robot_bridge.types import Array


class Controller:
    """With `robots`, arrays have a leading axis of that length. `spans` are the calibrated ranges, in radians."""

    def __init__(self, policy: Policy, robot: Robot, robots: int | None = None, spans: Array | None = None) -> None:
        require_fit(policy, robot)
        self.policy, self.robot = policy, robot
        self.contract = contract = policy.contract
        self.rate, self.period = contract.rate, 1 / contract.rate
        joints = JointMap(contract, robot, spans)
        self.settings = joints.settings
        self.start_pose = joints.start_pose.clip(*robot.limits.T)
        self.sensors = {sensor for term in contract.observations for sensor in KINDS[term.kind].needs} - {"tip"}
        self.commands = Commands(contract, robots)

        count = robots or 1
        self._own = 0 if robots is None else slice(None)
        self._observer, self._actor = Observer(joints, count), Actor(joints, count)
        edges = np.cumsum([0, *self._observer.widths]).tolist()
        self._inputs = [np.s_[:, start:end] for start, end in pairwise(edges)]
        network = policy.network
        self._infer: Callable[..., Array] = (
            Inference(network, contract, count) if isinstance(network, Network) else network
        )
        self._chunk_shape = count, contract.action.chunk, len(joints.driven)
        self._execute = contract.action.execute or contract.action.chunk
        self.observation = np.zeros((count, edges[-1]), np.float32)[self._own]
        if isinstance(network, Network):
            # A network that cannot run, or gives the wrong width, must fail before the robot moves.
            self._chunk_for(np.zeros((count, edges[-1]), np.float32))
        self.reset()

    def reset(self) -> None:
        """Forget the past: history, recurrent state, phase and last target. Commands stay."""
        self.ticks = 0
        self.action = np.zeros(self._chunk_shape[::2])[self._own]
        self._actor.reset()
        self._targets = self._actor.target.copy()
        if isinstance(self._infer, Inference):
            self._infer.reset()

    def step(self, state: State) -> Array:
        """Targets in radians for all of the robot's joints, inside their limits; NaN where the network fails."""
        if not self.ticks:
            self._require(state)
        tick = Tick(state, self.ticks, self.commands.values, self.action, self._actor.target[self._own])
        observation = self._observer.observe(tick)
        place = self.ticks % self._execute
        if not place:
            self._chunk = self._chunk_for(observation)
        action = self._actor.clipped(self._chunk[:, place])
        self._targets = self._actor.act(action, state.position)
        self.observation, self.action = observation[self._own], action[self._own]
        self.ticks += 1
        return self._targets[self._own].copy()

    def sent(self, targets: Array) -> None:
        """Say what really went to the servos. Where that differs, the policy sees it and goes on from it."""
        np.copyto(self._actor.target, targets, where=targets != self._targets)

    def _chunk_for(self, observation: Array) -> Array:
        actions = np.asarray(self._infer(*[observation[part] for part in self._inputs]))
        robots, ticks, joints = self._chunk_shape
        if ticks > 1 and is_crosswise(actions.shape, ticks, joints):  # A file may leave its output's shape open.
            raise InputError(f"{self.policy.name} gave its joints before its ticks.\nSwap its output's last two axes.")
        try:
            return actions.reshape(self._chunk_shape)
        except ValueError:
            raise InputError(
                f"{self.policy.name} gave {actions.size / robots:g} actions, and its contract expects "
                f"{ticks * joints}.\nCorrect the contract's action joints or chunk."
            ) from None

    def _require(self, state: State) -> None:
        self.commands.require()
        if missing := sorted(sensor for sensor in self.sensors if getattr(state, sensor) is None):
            raise InputError(f"{self.policy.name} needs {', '.join(missing)}, and got no reading.\nCheck that sensor.")
