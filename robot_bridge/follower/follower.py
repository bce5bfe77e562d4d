"""One arm or two, which start and stop together."""

import atexit
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import SupportsFloat

from robot_bridge.errors import BridgeError, InputError
from robot_bridge.follower.arm import POSITION, Arm
from robot_bridge.follower.config import ArmConfig


class Follower:
    """What LeRobot calls a follower, inside the safety rules of `open_robot`.

    When a call raises, every arm is in its safe state, its recording is complete, and the follower is disconnected.

    Args:
        arms: `{"": config}` for one arm, or one config for "left" and one for "right".
        clock: The wall clock in seconds, which sim:// arms keep up with.

    Attributes:
        keys: LeRobot's name for each joint's position, such as `left_elbow_flex.pos`.
    """

    def __init__(self, arms: Mapping[str, ArmConfig], clock: Callable[[], float] = time.perf_counter) -> None:
        if len(arms) > 1 and any(config.port is None for config in arms.values()):
            raise InputError("with two arms, neither's port can be guessed.\nGive each arm its port.")
        self._arms = [Arm(side, config, clock) for side, config in arms.items()]
        self.keys = tuple(key for arm in self._arms for key in arm.keys)
        self._open: ExitStack | None = None

    @property
    def is_connected(self) -> bool:
        """Whether it takes actions. A stop ends that, also during a pause."""
        return self._open is not None and not any(arm.robot.stop_reason for arm in self._arms)

    def connect(self, turn_on: bool = True) -> None:
        """Check every arm, and only then turn each on where it is. Without `turn_on`, the first action does that."""
        self.disconnect()
        self._open = stack = ExitStack()
        with self._stopping_together():
            for arm in self._arms:
                with self._naming(arm):
                    stack.enter_context(arm.opened())
            for arm in self._arms if turn_on else ():
                with self._naming(arm):
                    arm.turn_on()
        atexit.register(self.disconnect)  # LeRobot skips it after some errors.

    def observe(self) -> dict[str, float]:
        """Each joint's position now, by its key."""
        with self._stopping_together():
            return self._from_each(Arm.observe)

    def act(self, action: Mapping[str, SupportsFloat]) -> dict[str, float]:
        """Send what is safe of the positions in `action`, and return what was sent. Other entries are passed over."""
        with self._stopping_together():
            positions = {key: float(value) for key, value in action.items() if key.endswith(POSITION)}
            if unknown := [key for key in positions if key not in self.keys]:
                raise InputError(
                    f"an action moves {', '.join(unknown)}, but this robot has {', '.join(self.keys)}.\n"
                    "Use a teleoperator, dataset or policy for the same arms."
                )
            return self._from_each(lambda arm: arm.act(positions))

    def disconnect(self) -> None:
        """Bring every arm to rest, make it limp, and finish its recording. Does nothing a second time."""
        self._close(None)

    def _from_each(self, call: Callable[[Arm], dict[str, float]]) -> dict[str, float]:
        values: dict[str, float] = {}
        for arm in self._arms:
            with self._naming(arm):
                values |= call(arm)
        return values

    @contextmanager
    def _stopping_together(self) -> Iterator[None]:
        """Two arms may carry one thing, so each ends as the cause of the other's stop calls for."""
        if self._open is None:
            raise InputError("the robot is not connected.\nCall connect() first.")
        try:
            yield
        except BaseException as error:
            self._close(error)
            raise

    @contextmanager
    def _naming(self, arm: Arm) -> Iterator[None]:
        try:
            yield
        except BridgeError as error:
            if len(self._arms) > 1:
                error.add_note(f"{arm.title} is the cause.")
            raise

    def _close(self, error: BaseException | None) -> None:
        stack, self._open = self._open, None
        atexit.unregister(self.disconnect)
        if stack is not None:
            stack.__exit__(type(error) if error else None, error, error.__traceback__ if error else None)
