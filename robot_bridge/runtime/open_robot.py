"""A robot as a program's own loop meets it."""

from numpy.typing import ArrayLike

from robot_bridge.logs.recording import Phase
from robot_bridge.robot.state import State
from robot_bridge.runtime.safety.stops import Reason
from robot_bridge.runtime.session import Session
from robot_bridge.types import Array


class OpenRobot:
    """What `open_robot` gives. Angles are radians, in the order of `joint_names`.

    Attributes:
        joint_names: The robot's joints.
        home: Its home pose.
        limits: The angles that targets keep within, (joints, 2).
        calibration: What turns its encoders' counts into angles, and those into LeRobot's units.
        recording: The file that is being written, if any.
        session: The session behind it.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.joint_names, self.home, self.limits = session.robot.joint_names, session.robot.home, session.limits
        self.calibration = session.calibration
        self.recording = session.recorder.path if session.recorder else None

    @property
    def target(self) -> Array:
        """What was really sent last."""
        return self.session.target

    @property
    def stop_reason(self) -> Reason | None:
        """Why the robot has stopped, or None while it goes on. This also shows a stop during `hold`."""
        return self.session.reason

    def arm(self) -> State:
        """Turn the robot on where it is, and return its state."""
        self.session.arm()
        self.session.enter_phase(Phase.POLICY)
        return self.session.state

    def reset(self, pose: ArrayLike | None = None) -> State:
        """Arm the robot if need be, ease it to `pose` or else to its home, and return its state."""
        self.session.arm()
        self.session.start_at(self.home if pose is None else pose)
        return self.arm()

    def step(self, target: ArrayLike) -> State:
        """Send what is safe of `target`, wait for the next tick, and return the new state."""
        return self.session.step(target)

    def read(self) -> State:
        """Return a fresh state at once. It works before the robot is armed, too."""
        return self.session.read()

    def send(self, target: ArrayLike) -> Array:
        """Send what is safe of `target` at once, and return what was sent."""
        return self.session.send(target)

    def wait(self) -> State:
        """Wait for the next tick, and return the new state. On sim:// this is what lets time pass."""
        return self.session.wait()

    def hold(self) -> None:
        """Keep the present target until the next one, however long that takes. A walker comes to a stand first."""
        self.session.hold()
