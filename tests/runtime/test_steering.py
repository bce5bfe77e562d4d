import ctypes
import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.api._ports import connect
from robot_bridge.errors import InputError
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase
from robot_bridge.policy.contract import Command, Contract
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.sensors import ImuSample
from robot_bridge.runtime.input import gamepad
from robot_bridge.runtime.listener import Listener
from tests.serving import served

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a pty, and SDL's library by its path")

RANGES = {"vx": Command(low=-0.5, high=0.5), "vy": Command(low=-0.2, high=0.2), "wz": Command(low=-1, high=1)}


@pytest.fixture
def steered(trial, policy, monkeypatch):
    """Runs a steered policy, doing one of `acts` every few ticks. Returns the result and the distinct commands."""
    monkeypatch.setattr("robot_bridge.runtime.loop.time.sleep", lambda seconds: None)

    def run(steer, acts, url="pendulum", joints=1, **options):
        t, acts, ticks = trial(url), list(acts), []

        def act(emulator):  # Once the robot has eased to its start pose.
            ticks.append(emulator.time)
            if emulator.time > 1.5 and acts and len(ticks) % 5 == 0:
                acts.pop(0)()

        t.emulator.watchers.append(act)
        result = api.run(policy(joints, commands=RANGES), t.emulator, steer=steer, **options)
        signals = read_recording(result.recording).signals
        commands = [tuple(row) for row in signals["command"].round(3)]
        return result, [now for now, before in zip(commands, [None, *commands], strict=False) if now != before], signals

    return run


@pytest.fixture
def keys(monkeypatch):
    import termios

    master, slave = os.openpty()
    modes = termios.tcgetattr(slave)
    with os.fdopen(slave) as terminal:
        monkeypatch.setattr(sys, "stdin", terminal)
        yield lambda text: lambda: os.write(master, text.encode())
        assert termios.tcgetattr(slave) == modes
    os.close(master)


def test_keys_steer_within_the_trained_range_and_finish(steered, keys):
    result, commands, _ = steered("keyboard", map(keys, ["ww", "\x1b[D", "w" * 9, "\x1b[F", "d", " ", "x"]))
    assert commands == [(0, 0, 0), (0.2, 0, 0), (0.2, 0, 0.2), (0.5, 0, 0.2), (0.5, -0.04, 0.2), (0, 0, 0)]
    assert result.stop_reason == "finished"


def test_a_duck_can_start_paused(steered, keys, trial, tmp_path):
    offsets = dict.fromkeys(trial("open-duck").robot.joint_names, 0.0)
    (tmp_path / "duck.json").write_text(json.dumps({"joints_offsets": offsets, "start_paused": True}))
    acts = map(keys, ["", "", "p", "", "p", "", "", "", "", "", "", "", "x"])
    _, _, signals = steered("keyboard", acts, "open-duck", 14, calibration="duck.json")
    phases = signals["phase"]
    order = [now for now, before in zip(phases, [None, *phases], strict=False) if now != before]
    assert order[:4] == [Phase.EASING, Phase.WAITING, Phase.POLICY, Phase.EASING]


class VirtualPad:
    """A gamepad that SDL itself provides, so that the real driver is what is tested."""

    def __init__(self):
        os.environ.update(gamepad.SDL_SETTINGS)
        pygame = pytest.importorskip("pygame")
        pygame.display.init()
        pygame.joystick.init()
        maps = Path("/proc/self/maps").read_text().split()
        self.sdl = ctypes.CDLL(next(word for word in maps if "libSDL2-2" in word))
        self.sdl.SDL_JoystickOpen.restype = ctypes.c_void_p
        self.index = None

    def plug(self):
        self.index = self.sdl.SDL_JoystickAttachVirtual(1, 6, 15, 0)
        self.handle = ctypes.c_void_p(self.sdl.SDL_JoystickOpen(self.index))

    def unplug(self):
        if self.index is not None:
            self.sdl.SDL_JoystickDetachVirtual(self.index)
        self.index = None

    def tilt(self, axis, share):
        return lambda: self.sdl.SDL_JoystickSetVirtualAxis(self.handle, axis, ctypes.c_int16(round(32767 * share)))

    def press(self, button):
        return lambda: self.sdl.SDL_JoystickSetVirtualButton(self.handle, button, 1)

    def release(self, button):
        return lambda: self.sdl.SDL_JoystickSetVirtualButton(self.handle, button, 0)


@pytest.fixture
def pad():
    virtual = VirtualPad()
    yield virtual
    virtual.unplug()


def test_a_gamepad_steers_and_losing_it_zeroes_the_command(steered, pad):
    pad.plug()
    forward, drift, right, start = pad.tilt(1, -1), pad.tilt(0, 0.08), pad.tilt(2, 1), pad.press(6)
    result, commands, _ = steered(
        "gamepad", [forward, drift, right, pad.unplug, pad.plug, forward, start], duration=600
    )
    assert commands == [(0, 0, 0), (0.5, 0, 0), (0.5, 0, -1), (0, 0, 0), (0.5, 0, 0)]
    assert "lost" in result.warnings[0] and result.duration_s < 600


def phases_of(recording):
    return set(read_recording(recording).signals["phase"])


def test_a_run_waits_at_the_start_pose_for_its_gamepad(steered, pad):
    idle = [lambda: None] * 4
    result, commands, signals = steered("gamepad", [*idle, pad.plug, pad.tilt(1, -1), pad.press(6)], duration=60)
    assert "waits for one" in result.warnings[0] and commands[-1] == (0.5, 0, 0)
    assert 0 < result.ticks <= 11 < result.duration_s * 50 and Phase.WAITING in signals["phase"]


def script(emulator, *acts):
    """Does each act once the emulator's clock has passed its time."""
    acts = list(acts)

    def act(emulator):
        if acts and emulator.time > acts[0][0]:
            acts.pop(0)[1]()

    emulator.watchers.append(act)


def test_the_gamepad_switches_between_walking_and_standing(trial, policy, walker, pad, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    t = trial("open-duck")
    pad.plug()
    stand = policy(14, commands=RANGES, rate=25, action={"mode": "offset", "scale": 0.01})
    script(t.emulator, (0, pad.tilt(1, -1)), (2.5, pad.press(10)), (3, pad.release(10)), (7, pad.press(10)))
    result = api.run(walker, t.emulator, steer="gamepad", switch_to=[stand], duration=6.5, record="first.mcap")
    sessions = [*result.earlier, result]
    assert [(Path(each.policy).stem, round(each.rate_hz)) for each in sessions] == [
        (walker.stem, 50),
        ("policy", 25),
        (walker.stem, 50),
    ]
    assert sessions[0].distance_m > 0.05 > abs(sessions[1].distance_m) and not result.fell
    assert len({each.recording for each in sessions}) == 3
    assert sum(each.duration_s for each in sessions) == pytest.approx(6.5, abs=0.03)
    signals = read_recording(sessions[0].recording).signals
    speeds = signals["command"][signals["phase"] == Phase.POLICY, 0]
    assert speeds[-51] > 0 and not speeds[-50:].any()  # It steps on the spot before it stops.


def test_a_press_while_the_robot_moves_by_itself_may_stop_it_but_never_starts_it(trial, policy, keys, monkeypatch):
    class Impatient(Listener):
        def on_stop(self, reason):
            keys("x")()
            time.sleep(0.05)

    monkeypatch.setattr("robot_bridge.runtime.loop.RealTimePace.on_tick", lambda *_: None)
    t, held = trial("pendulum"), policy(1, commands=RANGES)
    script(t.emulator, (0.2, keys("p")), (2.5, keys("n")))
    options = {"paused": True, "switch_to": [held], "listener": Impatient(), "duration": 60, "record": False}
    result = api.run(held, t.emulator, steer="keyboard", **options)
    assert (result.ticks, result.earlier) == (0, []) and result.duration_s < 60


def test_the_head_keeps_to_upstreams_reach_and_stays_turned_for_walking(trial, pad, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    t, seen = trial("pendulum"), []
    ranges = RANGES | {"head_pitch": Command(low=-0.78, high=0.78), "head_yaw": Command(low=-1.5, high=1.5)}
    observations = [{"kind": "command", "names": list(ranges)}]
    contract = Contract(rate=50, observations=observations, action={"mode": "offset"}, commands=ranges)
    pad.plug()
    head_mode = pad.press(3), pad.release(3)
    acts = *head_mode, pad.tilt(1, 1), pad.tilt(0, -1), *head_mode, pad.tilt(0, 0), pad.tilt(1, -1), pad.press(6)
    script(t.emulator, *((1.5 + index / 10, act) for index, act in enumerate(acts)))
    api.run(Policy(contract, lambda row: seen.append(row[0].copy()) or row[:, :1]), t.emulator, steer="gamepad")
    assert seen[-1] == pytest.approx([0.5, 0, 0, -0.3, 0.5])


def test_a_camera_that_only_one_policy_uses_is_checked_at_the_start_and_lasts_a_switch(trial, policy, keys, tmp_path):
    cv2 = pytest.importorskip("cv2")
    cv2.imwrite("table.png", np.zeros((8, 8, 3), np.uint8))
    terms = [{"kind": "image", "camera": "front", "size": [8, 8]}]
    seeing = Policy(Contract(rate=50, observations=terms, action={"mode": "offset"}), lambda image: np.zeros((1, 1)))
    t, options = trial("pendulum"), {"steer": "keyboard", "switch_to": [seeing], "duration": 0.2, "record": False}
    with served("sim://pendulum", tmp_path / "port"), pytest.raises(InputError, match="needs the camera front"):
        api.run(policy(1), tmp_path / "port", **options)
    script(t.emulator, (0.2, keys("n")))
    result = api.run(policy(1), t.emulator, cameras={"front": "table.png"}, **options)
    assert len(result.earlier) == 1 and result.stop_reason == "finished"


def test_a_policy_to_switch_to_is_checked_before_any_motion(trial, policy, walker):
    t = trial("open-duck")
    with pytest.raises(InputError, match="does not fit"):
        api.run(walker, t.emulator, steer="gamepad", switch_to=[policy(6)])
    assert t.truth.goals_written == 0


def test_after_a_fall_it_carries_on_only_when_upright_and_told_to(trial, policy, keys, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    t, powered = trial("open-duck?stand=1"), []
    down = [(0, 0, -1)]

    class HeldImu:
        def read(self):
            return ImuSample((0, 0, 1e-4 * t.emulator.time), (0, 0, 9.8), down[-1])

    connection = connect(t.emulator)
    connection.imu = HeldImu()

    def note():
        powered.append(any(t.truth.powered))

    fall, stand_up = (lambda: down.append((1, 0, 0))), (lambda: down.append((0, 0, -1)))
    acts = fall, keys("p"), note, stand_up, note, keys("p"), note, keys("x")
    script(t.emulator, *zip([1.5, 2.2, 2.9, 3, 3.5, 3.6, 5.4, 5.5], acts, strict=True))
    result = api.run(policy(14, commands=RANGES), connection, steer="keyboard", duration=20)
    assert powered == [False, False, True]
    assert [each.stop_reason for each in (*result.earlier, result)] == ["fallen", "fallen", "finished"]
    assert Phase.POLICY not in phases_of(result.recording)


def test_a_config_that_asks_for_eyes_says_so_until_a_listener_is_given(cli, policy, trial):
    offsets = dict.fromkeys(trial("open-duck").robot.joint_names, 0.0)
    features = {"eyes": True, "speaker": False, "antennas": True}
    Path("duck.json").write_text(json.dumps({"joints_offsets": offsets, "expression_features": features}))
    Path("face.py").write_text(
        "import pathlib, robot_bridge\n"
        "class Face(robot_bridge.Listener):\n"
        "    def on_stop(self, reason): pathlib.Path('heard').write_text(reason)\n"
        "LISTENER = Face()\n"
    )
    Path("empty.py").touch()
    run = "run", policy(14), "--port", "sim://open-duck", "--calibration", "duck.json", "--duration", 0.1, "--dry-run"
    assert "asks for eyes, antennas, which" in cli(*run).stderr
    assert "asks for" not in cli(*run, "--listener", "face.py").stderr and Path("heard").read_text() == "finished"
    assert "defines no LISTENER" in cli(*run, "--listener", "empty.py", status=2).stderr
