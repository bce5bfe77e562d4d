"""A policy at work on one robot or a batch: state in, joint targets out."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.errors import InputError
from robot_bridge.policy.action import Actor
from robot_bridge.policy.checks import is_crosswise, require_fit
from robot_bridge.policy.chunks import ChunkPlayer
from robot_bridge.policy.commands import Commands
from robot_bridge.policy.contract import OBJECT_PLACE, OBJECT_SENSOR, Contract, Term
from robot_bridge.policy.images import CameraNeeds, ImageInput, ImageObserver, camera_needs
from robot_bridge.policy.inference import Inference, image_formats
from robot_bridge.policy.joints import JointMap
from robot_bridge.policy.network import Network
from robot_bridge.policy.observation import Observer
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.terms import PARTS, Tick, cameras_read, sensors_read
from robot_bridge.policy.worker import Worker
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
        cameras: The keys of `State.images` that it needs, and what it asks of each.
        image_observers: One for each input of images, by that input's place among the contract's.
        chunks: Plays the actions, if the network gives several ticks at a time.
        network_seconds: How long an ONNX network took when it was tried.
        commands: The steering commands and outside values that the policy observes.
        observation: The last one, with the network's inputs side by side, other than those of images.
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
        network = policy.network
        formats = image_formats(network if isinstance(network, Network) else None, contract)
        terms, by_frame = list(contract.inputs.values()), contract.history_layout == "by_frame"
        self.image_observers = {at: ImageObserver(terms[at], form, by_frame, count) for at, form in formats.items()}
        self.cameras = self._cameras()
        self._observer = Observer(joints, count) if len(formats) < len(terms) else None
        self._actor = Actor(joints, count)
        edges = np.cumsum([0, *(self._observer.widths if self._observer else ())]).tolist()
        self._inputs = [np.s_[..., start:end] for start, end in pairwise(edges)]
        self._infer: Callable[..., Array] = (
            Inference(network, contract, count) if isinstance(network, Network) else network
        )
        self._chunk_shape = count, contract.action.chunk, len(joints.driven)
        self._action_shape = count, len(joints.driven)
        self.chunks = ChunkPlayer(contract, *self._action_shape) if contract.action.chunk > 1 else None
        self.network_seconds, self._may_hold = 0.0, True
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
            if self.chunks:
                self.chunks.reset(rows)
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
        self._observe_images(state)
        return self.observation

    def observed_terms(self) -> list[Term]:
        """The term that each value of the observation comes from."""
        return self._observer.terms if self._observer else []

    def images(self) -> list[Array]:
        """After `observe`, each input of images as the network takes it, with a first axis of robots."""
        return [observer.input().of_all_robots() for observer in self.image_observers.values()]

    def act(self, action: ArrayLike, state: State) -> Array:
        """End the tick with this action, of shape (driven joints,) or (robots, driven joints).

        Returns:
            Targets in rad for all of the robot's joints, inside their limits. NaN where an action is not finite.
        """
        given = np.asarray(action)
        if given.shape != self.action.shape:
            raise InputError(f"the action has the shape {given.shape}.\nGive one of shape {self.action.shape}.")
        return self._act(given.reshape(self._action_shape), state)

    def action_for(self, target: Array, position: Array) -> Array:
        """The action that asks for these targets. Both arguments are in rad, of shape (robots, joints)."""
        return self._actor.action_for(target, position)

    def step(self, state: State) -> Array:
        """`observe`, the network and `act` in one. With chunks of actions, the network is asked only when one ends."""
        observation = self._observe(state)
        if self.chunks is None:
            images = self._observe_images(state) if self.image_observers else {}
            return self._act(self._ask_network(observation, images)[:, 0], state)
        if (due := self.chunks.due()).any():
            images = self._observe_images(state)
            self.chunks.ask(due, partial(self._ask_network, observation, images, None if due.all() else due))
        elif any(observer.has_history for observer in self.image_observers.values()):
            self._observe_images(state)
        return self._act(self.chunks.play(self._may_hold), state, self.chunks)

    @contextmanager
    def computing_ahead(self, may_hold: bool = True) -> Iterator[None]:
        """Within this block, one robot's chunks are computed on a thread, each while the last one plays.

        When they arrive then depends on the wall clock, so this is for a robot in real time.

        Args:
            may_hold: Whether `step` repeats the last target while a chunk is late. If not, it waits for the chunk.
        """
        if self.chunks is None:
            yield
            return
        self.chunks.worker = worker = Worker(self.network_seconds)
        self._may_hold = may_hold
        try:
            yield
        finally:
            if isinstance(self.policy.network, Network):
                self.policy.network.cancel()
            worker.close()
            self.chunks.worker = None
            self._reset_all()

    def sent(self, targets: Array) -> None:
        """Say what really went to the servos, in rad. Where that differs, the policy sees it and goes on from it."""
        if np.count_nonzero(differs := targets != self._targets):
            turn = self._actor.turn
            np.copyto(self._actor.target, targets if turn is None else targets - turn, where=differs)

    def _cameras(self) -> dict[str, CameraNeeds]:
        needs = [(name, CameraNeeds()) for name in cameras_read(self.contract)]
        for observer in self.image_observers.values():
            needs += [(str(term.camera), camera_needs(term, observer.form.size)) for term in observer.terms]
        return {name: max(own for camera, own in needs if camera == name) for name, _ in needs}

    def _try_network(self, network: Network, blank: Array) -> None:
        """A network that cannot run, gives the wrong width or was taken by its noisy output fails before any motion."""
        black = {place: observer.blank() for place, observer in self.image_observers.items()}
        started = time.perf_counter()
        first = self._ask_network(blank, black)
        self.network_seconds = time.perf_counter() - started
        has_choice = len(network.outputs) > 1 + len(network.recurrent(self.contract.recurrent))
        if has_choice and not self.contract.action.output:
            self._reset_all()
            if not np.array_equal(first, self._ask_network(blank, black), equal_nan=True):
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
        if self.chunks:
            self.chunks.reset(slice(None))
        if isinstance(self._infer, Inference) and self.chunks and self.chunks.worker:
            self.chunks.worker.submit(self._infer.reset)  # After any chunk that is under way has left its state.
        elif isinstance(self._infer, Inference):
            self._infer.reset()

    def _observe(self, state: State) -> Array:
        if self._object and OBJECT_SENSOR in state.extra:
            self.commands.values[..., self._object] = self._frame.point_to_theirs(_place(state.extra[OBJECT_SENSOR]))
        if not self.ticks:
            self._require(state)
        if self._observer is None:
            return np.zeros((self._action_shape[0], 0), np.float32)
        if (turn := self._actor.turn) is not None:
            state = replace(state, position=state.position - turn[self._own])
        tick = Tick(state, self._count, self.commands.values, self.action, self._actor.target[self._own])
        observation = self._observer.observe(tick, self.ticks)
        self.observation = observation[self._own]
        return observation

    def _observe_images(self, state: State) -> dict[int, ImageInput]:
        for observer in self.image_observers.values():
            observer.observe(state.images, self._count, self.ticks)
        return {place: observer.input() for place, observer in self.image_observers.items()}

    def _act(self, action: Array, state: State, chunks: ChunkPlayer | None = None) -> Array:
        action = self._actor.clipped(action)
        self._targets = self._actor.act(action, state.position, self.commands.values, chunks)
        self.action = action[self._own]
        self.ticks += 1
        self._count = self._count + 1
        return self._targets[self._own].copy()

    def _ask_network(self, observation: Array, images: dict[int, ImageInput], due: Array | None = None) -> Array:
        """Shape (robots, ticks, driven joints). Only robots in the mask `due` move on in their recurrent state."""
        inputs: list[Array | ImageInput] = [observation[part] for part in self._inputs]
        for place, image in images.items():
            inputs.insert(place, image if isinstance(self._infer, Inference) else image.of_all_robots())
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
        if absent := sorted(self.sensors - PARTS.keys() - state.extra.keys()):
            raise InputError(
                f"{self.policy.name} needs the sensor {', '.join(absent)}, and got no reading.\n"
                "Give it in `sensors` or in a file of `terms`, or in simulation declare one of that name in the model."
            )
        readings = {name: getattr(state, name) if name in PARTS else state.extra.get(name) for name in self.sensors}
        if missing := sorted(name for name, reading in readings.items() if reading is None):
            raise InputError(f"{self.policy.name} needs {', '.join(missing)}, and got no reading.\nCheck that sensor.")
        if missing := [name for name in self.cameras if name not in state.images]:
            raise InputError(
                f"{self.policy.name} needs the camera {', '.join(missing)}, and got no picture.\n"
                "Put one into the state's `images`."
            )


def _place(pose: Array) -> Array:
    if pose.shape[-1] < len(OBJECT_PLACE):
        raise InputError(f"the sensor {OBJECT_SENSOR} gave {pose.shape[-1]} values.\nGive x, y and z, in m.")
    return pose[..., : len(OBJECT_PLACE)]


def _no_network(*observations: Array) -> Array:
    raise InputError("this controller has a contract and no network.\nCall `observe` and `act`, or give it a Policy.")
