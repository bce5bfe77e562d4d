"""A policy at work on one robot or a batch: state in, joint targets out."""

from collections.abc import Callable, Collection
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.errors import InputError
from robot_bridge.policy.action import Actor
from robot_bridge.policy.checks import is_crosswise, require_fit
from robot_bridge.policy.commands import Commands
from robot_bridge.policy.contract import OBJECT_PLACE, OBJECT_SENSOR, Contract
from robot_bridge.policy.inference import Inference
from robot_bridge.policy.joints import JointMap
from robot_bridge.policy.network import Network
from robot_bridge.policy.observation import Observer
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.terms import PARTS, Tick, sensors_read
from robot_bridge.robot.description import Robot
from robot_bridge.robot.state import State
from robot_bridge.types import Array


class Controller:
    """Turns a robot's states into a policy's observations, and its actions into joint targets.

    A tick is `observe` and then `act`. `step` does both, with the policy's network between them.

    Args:
        policy: A policy, or only a contract if the caller brings the actions, as a trainer does.
        robot: The robot's description.
        robots: The size of a batch, whose arrays all have a leading axis of that length. None for one robot.
        spans: `Calibration.travel`, on which LeRobot's units are based. Default: a typical calibration's.

    Attributes:
        rate: Ticks a second; `period` is its inverse, in s.
        settings: Each servo's registers, as the contract wants them.
        start_pose: Where the robot should be at the first tick, in rad.
        sensors: The fields of `State`, and the keys of `State.extra`, that the observation needs besides the joints.
        commands: The steering commands and outside values that the policy observes.
        observation: The last one, with the network's inputs side by side.
        action: The last one, after the contract's clip.
        ticks: How many have passed since all robots were last reset together.
    """

    action: Array
    _targets: Array
    _count: int | Array  # Ticks since each robot's own reset: one number for as long as they agree.

    def __init__(
        self, policy: Policy | Contract, robot: Robot, robots: int | None = None, spans: Array | None = None
    ) -> None:
        if isinstance(policy, Contract):
            policy = Policy(policy, _no_network)
        require_fit(policy, robot)
        self.policy, self.robot = policy, robot
        self.contract = contract = policy.contract
        self.rate, self.period = contract.rate, 1 / contract.rate
        joints = JointMap(contract, robot, spans)
        self.settings = joints.settings
        self.start_pose = joints.start_pose.clip(*robot.limits.T)
        self.sensors = sensors_read(contract)
        self.commands = Commands(contract, robots)

        names = self.commands.names
        self._object = [names.index(name) for name in OBJECT_PLACE] if set(OBJECT_PLACE) <= set(names) else []
        self._frame = joints.frame

        count = robots or 1
        self._own = 0 if robots is None else slice(None)  # Inside, even one robot is a batch.
        self._observer, self._actor = Observer(joints, count), Actor(joints, count)
        edges = np.cumsum([0, *self._observer.widths]).tolist()
        self._inputs = [np.s_[..., start:end] for start, end in pairwise(edges)]
        network = policy.network
        self._infer: Callable[..., Array] = (
            Inference(network, contract, count) if isinstance(network, Network) else network
        )
        self._chunk_shape = count, contract.action.chunk, len(joints.driven)
        self._action_shape = count, len(joints.driven)
        self._execute = contract.action.execute or contract.action.chunk
        self._chunk = np.zeros(self._chunk_shape)
        self.observation = np.zeros((count, edges[-1]), np.float32)[self._own]
        if isinstance(network, Network):
            self._try_network(network, np.zeros((count, edges[-1]), np.float32))
        self.reset()

    def reset(self, which: ArrayLike | None = None) -> None:
        """Forget the past: history, recurrent state, phase, place in a chunk, last action and target. Commands stay.

        Args:
            which: Indices or a mask of the robots to reset; the others go on undisturbed. Default: all.
        """
        if which is None:
            self._reset_all()
            return
        rows = np.zeros(self._action_shape[0], bool)
        if np.size(which):
            rows[np.asarray(which)] = True
        if rows.all():
            self._reset_all()
        elif rows.any():
            self._count = np.where(rows[:, None], 0, self._count)
            self.action = np.where(rows[:, None], 0.0, self.action)
            self._actor.reset(rows)
            self._targets[rows] = self._actor.target[rows]
            if isinstance(self._infer, Inference):
                self._infer.forget(rows)

    def expect_sensors(self, names: Collection[str]) -> None:
        """Say which keys `State.extra` will have, so that `commands.require` does not ask for what they supply.

        A sensor named `object_position`, in m in the robot's own frame, supplies object_x, object_y and object_z.
        """
        if OBJECT_SENSOR in names:
            self.commands.values[..., self._object] = 0.0

    def observe(self, state: State) -> Array:
        """The observation, of shape (width,) or (robots, width). Until `act`, another call replaces this one."""
        self._observe(state)
        return self.observation

    def act(self, action: ArrayLike, state: State) -> Array:
        """End the tick with this action, of shape (driven joints,) or (robots, driven joints).

        Returns:
            Targets in rad for all of the robot's joints, inside their limits. NaN where an action is not finite.
        """
        given = np.asarray(action)
        if given.shape != self.action.shape:
            raise InputError(f"the action has the shape {given.shape}.\nGive one of shape {self.action.shape}.")
        return self._act(given.reshape(self._action_shape), state)

    def step(self, state: State) -> Array:
        """`observe`, the network and `act` in one. With chunks of actions, the network is asked only when one ends."""
        observation = self._observe(state)
        place = self._count % self._execute
        if isinstance(place, int):
            if place == 0:
                self._chunk = self._ask_network(observation)
            return self._act(self._chunk[:, place], state)
        due = place[:, 0] == 0
        if due.any():
            self._chunk = np.where(due[:, None, None], self._ask_network(observation, due), self._chunk)
        return self._act(self._chunk[np.arange(len(due)), place[:, 0]], state)

    def sent(self, targets: Array) -> None:
        """Say what really went to the servos, in rad. Where that differs, the policy sees it and goes on from it."""
        np.copyto(self._actor.target, targets, where=targets != self._targets)

    def _try_network(self, network: Network, blank: Array) -> None:
        """A network that cannot run, gives the wrong width or was taken by its noisy output fails before any motion."""
        first = self._ask_network(blank)
        has_choice = len(network.outputs) > 1 + len(network.recurrent(self.contract.recurrent))
        if has_choice and not self.contract.action.output:
            self._reset_all()
            if not np.array_equal(first, self._ask_network(blank), equal_nan=True):
                raise InputError(
                    f"the actions of {self.policy.name} are random samples, which would shake the robot.\n"
                    'Export their mean, and name its output in the contract: {"action": {"output": "NAME"}}.'
                )

    def _reset_all(self) -> None:
        self.ticks = 0
        self._count = 0
        self.action = np.zeros(self._action_shape)[self._own]
        self._actor.reset(slice(None))
        self._targets = self._actor.target.copy()
        if isinstance(self._infer, Inference):
            self._infer.reset()

    def _observe(self, state: State) -> Array:
        if self._object and OBJECT_SENSOR in state.extra:
            self.commands.values[..., self._object] = self._frame.point_to_theirs(state.extra[OBJECT_SENSOR])
        if not self.ticks:
            self._require(state)
        tick = Tick(state, self._count, self.commands.values, self.action, self._actor.target[self._own])
        observation = self._observer.observe(tick, self.ticks)
        self.observation = observation[self._own]
        return observation

    def _act(self, action: Array, state: State) -> Array:
        action = self._actor.clipped(action)
        self._targets = self._actor.act(action, state.position, self.commands.values)
        self.action = action[self._own]
        self.ticks += 1
        self._count = self._count + 1
        return self._targets[self._own].copy()

    def _ask_network(self, observation: Array, due: Array | None = None) -> Array:
        """Shape (robots, ticks, driven joints). Only robots in the mask `due` move on in their recurrent state."""
        inputs = [observation[part] for part in self._inputs]
        if due is not None and isinstance(self._infer, Inference):
            actions = self._infer.only_for(due, *inputs)
        else:
            actions = np.asarray(self._infer(*inputs))
        action = self.contract.action
        if action.slice:
            actions = actions[..., action.slice[0] : action.slice[1]]
        if action.tanh:
            actions = np.where(np.isinf(actions), np.nan, np.tanh(actions))
        robots, ticks, joints = self._chunk_shape
        if ticks > 1 and is_crosswise(actions.shape, ticks, joints):  # A file may leave its output's shape open.
            raise InputError(f"{self.policy.name} gave its joints before its ticks.\nSwap its output's last two axes.")
        try:
            return actions.reshape(self._chunk_shape)
        except ValueError:
            raise InputError(
                f"{self.policy.name} gave {actions.size / robots:g} actions, and its contract expects "
                f"{ticks * joints}.\nCorrect the action's joints, chunk or slice in the contract."
            ) from None

    def _require(self, state: State) -> None:
        self.commands.require()
        readings = {name: getattr(state, name) if name in PARTS else state.extra.get(name) for name in self.sensors}
        if missing := sorted(name for name, reading in readings.items() if reading is None):
            raise InputError(f"{self.policy.name} needs {', '.join(missing)}, and got no reading.\nCheck that sensor.")


def _no_network(*observations: Array) -> Array:
    raise InputError("this controller has a contract and no network.\nCall `observe` and `act`, or give it a Policy.")
