"""One arm, in LeRobot's keys and units, and on LeRobot's clock."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

import numpy as np

from robot_bridge.api._open_robot import open_robot
from robot_bridge.api._ports import connect
from robot_bridge.errors import BridgeError, InputError
from robot_bridge.files import validated
from robot_bridge.follower.catch_up import CatchUp
from robot_bridge.follower.config import ArmConfig
from robot_bridge.outputs import results_file
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.runtime.listener import Listener
from robot_bridge.runtime.open_robot import OpenRobot
from robot_bridge.types import Array

POSITION = ".pos"
LONGEST_SIMULATED_PAUSE = 1.0  # s. Simulating all of a long pause would hold up the next episode.

logger = logging.getLogger(__name__)


class Arm(Listener):
    """An arm that holds its pose whenever no action comes, since LeRobot does not announce its pauses.

    Args:
        side: "left" or "right", which starts its keys, or "" for an only arm.
        config: How it is set up.
        clock: The wall clock in seconds, which a sim:// arm keeps up with.

    Attributes:
        keys: LeRobot's name for each joint's position.
        robot: The open robot, within `opened`.
    """

    robot: OpenRobot

    def __init__(self, side: str, config: ArmConfig, clock: Callable[[], float]) -> None:
        self._side, self._config, self._clock = side, config, clock
        self._description = description = load_robot(config.robot)
        if description.kind != "arm":
            raise InputError(f"the {description.title} is not an arm.\nLeRobot can drive only an arm through here.")
        self.keys = tuple(f"{side}_{name}{POSITION}" if side else name + POSITION for name in description.joint_names)
        self._reach = self._reach_of_each_joint()
        self._settings = [
            validated(ServoSettings, {**own.model_dump(), **config.gains}, "what was given", "set of servo gains")
            for own in description.settings
        ]

    @property
    def title(self) -> str:
        """What messages call it."""
        return f"The {self._side} arm" if self._side else "The arm"

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Open the port and check the arm, which stays as it is until `turn_on`. Leaving parks it."""
        config = self._config
        with ExitStack() as stack:
            record = config.record
            if record is True:
                stem = f"lerobot-{self._side}" if self._side else "lerobot"
                record = stack.enter_context(results_file(None, stem, ".mcap"))
            connection = connect(config.port, self._description)
            self.robot = stack.enter_context(
                open_robot(
                    connection,
                    rate=config.rate,
                    profile=config.profile,
                    settings=self._settings,
                    listener=self,
                    record=record,
                    overwrite=config.record is True,
                    safety=config.safety,
                    calibration=None if connection.virtual else config.calibration,
                    dry_run=config.dry_run,
                    allow_leader=config.allow_leader,
                )
            )
            self._catch_up, self._is_on = CatchUp(1 / config.rate), False
            if record:
                logger.info(f"{self.title} is recorded in {record}.")
            yield

    def turn_on(self) -> None:
        """Give the arm torque where it is."""
        state = self.robot.arm()
        self.robot.hold()
        self._position = self._to_lerobot(state.position)
        self._wanted = self._to_lerobot(self.robot.target)
        self._clock_at, self._due, self._is_on = self._clock(), state.t, True

    def observe(self) -> dict[str, float]:
        """Each joint's position now, by its key."""
        self._keep_up()
        self._position = self._to_lerobot(self.robot.read().position)
        return dict(zip(self.keys, self._position.tolist(), strict=True))

    def act(self, action: Mapping[str, float]) -> dict[str, float]:
        """Send what is safe of `action`, and return that. A joint that it leaves out keeps its last wish."""
        if not self._is_on:
            self.turn_on()
        self._keep_up()
        self._wanted = np.array([action.get(key, last) for key, last in zip(self.keys, self._wanted, strict=True)])
        session = self.robot.session
        wanted = np.where(np.isfinite(self._wanted), self._wanted, np.nan)  # No clip may hide infinity.
        gentle = self._catch_up.limit(self._from_lerobot(wanted), session.target, session.connection.transport.now())
        near = self._to_lerobot(gentle).clip(self._position - self._reach, self._position + self._reach)
        sent = session.send(self._from_lerobot(near), self._catch_up.period)
        self.robot.hold()
        return dict(zip(self.keys, self._to_lerobot(sent).tolist(), strict=True))

    def on_hang(self, error: BaseException) -> None:
        """Tell of a stop during a pause at once, as LeRobot may not call again for a long time, or ever."""
        if isinstance(error, BridgeError):
            self.robot.session.messages.say(f"{self.title} has stopped: {error}", logging.ERROR)

    def _to_lerobot(self, angles: Array) -> Array:
        return self.robot.calibration.to_lerobot(angles, self._config.units)

    def _from_lerobot(self, values: Array) -> Array:
        return self.robot.calibration.from_lerobot(values, self._config.units)

    def _keep_up(self) -> None:
        """LeRobot sleeps on the wall clock, which moves no simulation by itself."""
        if self._is_on and (emulator := self.robot.session.connection.emulator):
            before, self._clock_at = self._clock_at, self._clock()
            self._due = min(self._due + self._clock_at - before, emulator.time + LONGEST_SIMULATED_PAUSE)
            emulator.wait(self._due - emulator.time)

    def _reach_of_each_joint(self) -> Array:
        reach, names = self._config.max_relative_target, self._description.joint_names
        if not isinstance(reach, Mapping):
            return np.full(len(names), reach or np.inf)
        if set(reach) != set(names):
            raise InputError(
                f"`max_relative_target` names {', '.join(reach)}.\nGive one number, or one for each of: "
                f"{', '.join(names)}."
            )
        return np.array([reach[name] for name in names])
