import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.policy.contract import Action, Contract, Term
from robot_bridge.policy.writing import write_policy
from robot_bridge.runtime.safety.stops import Stop


class Trial:
    """An emulated robot, with what it truly did every 20 ms."""

    def __init__(self, url):
        self.emulator = Emulator.from_url(f"sim://{url}")
        self.robot = self.emulator.robot
        self.found = np.array(self.truth.angles)
        self._rows = []
        self.emulator.watchers.append(self._note)

    def _note(self, emulator):
        motors = [servo.motor for servo in emulator.servos]
        self._rows.append([emulator.body.angles, [m.duty for m in motors], [m.powered for m in motors]])

    truth = property(lambda self: self.emulator.truth())
    angles = property(lambda self: np.array(self._rows)[:, 0])
    duty = property(lambda self: np.array(self._rows)[:, 1])
    powered = property(lambda self: np.array(self._rows)[:, 2] > 0)

    def open(self, **options):
        return api.open_robot(self.emulator, **{"record": False} | options)

    def follow(self, motion=None, seconds=1.5, fault=None, **options):
        """Follow `motion(t)`, by default a sway, with `fault` from 0.5 s on. Returns the session."""
        motion = motion or (lambda t: self.robot.home + (0.4 if self.robot.kind == "arm" else 0.03) * np.sin(3 * t))
        try:
            with self.open(**options) as robot:
                session = robot.session
                robot.reset()
                self.started = len(self._rows)
                self.fault_time = self.emulator.time + 0.5
                if fault:
                    self.emulator.inject(
                        "&".join(f"{part}@0.5" if "@" not in part else part for part in fault.split("&"))
                    )
                for tick in range(round(seconds * session.rate)):
                    robot.step(motion(tick / session.rate))
                self.ended = len(self._rows)
        except Stop:
            if "session" not in locals():
                raise
        return session

    def goals(self, servo):
        """Times and counts."""
        return np.array([(e.time, e.value) for e in self.emulator.audit.events if e[1:3] == (servo, "goal")]).T

    def registers(self, register):
        return [register.get(servo.memory) for servo in self.emulator.servos]

    def assert_clean(self):
        truth = self.truth
        assert (truth.eeprom_saves, truth.goals_outside_limits, truth.goals_after_torque_off) == (0, 0, 0)
        assert truth.largest_arming_jump < 0.03

    def assert_parked(self):
        """Limp, and at rest before its torque went off."""
        self.emulator.wait(0.5)
        assert not any(self.truth.powered)
        last_powered = np.flatnonzero(self.powered.any(axis=1))[-1]
        assert np.abs(self.angles[last_powered:] - self.found)[:, :5].max() < 0.1
        self.assert_clean()

    def assert_holding(self):
        before = np.array(self.truth.angles)
        self.emulator.wait(1.0)
        assert all(self.truth.powered) and not self.truth.fell
        assert np.abs(self.truth.angles - before).max() < 0.05
        self.assert_clean()


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trial():
    return Trial


@pytest.fixture
def policy(tmp_path):
    """Writes a policy that holds `joints` at home, plus `bias`, plus its `vx` command on the first joint."""

    def write(joints=6, bias=0.0, **fields):
        terms = Term(kind="command", names=("vx", "vy", "wz")), Term(kind="joint_position")
        contract = Contract(**{"rate": 50, "observations": terms, "action": Action(mode="offset")} | fields)
        weights = np.zeros((3 + joints, joints))
        weights[0, 0] = 1
        return write_policy(tmp_path / "policy.onnx", contract, [(weights, np.zeros(joints) + bias)])

    return write


@pytest.fixture
def walker(data):
    return data / "policies" / "BEST_WALK_ONNX_2.onnx"
