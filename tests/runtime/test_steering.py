import ctypes
import json
import os
import sys
from pathlib import Path

import pytest

from robot_bridge import api
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase
from robot_bridge.policy.contract import Command
from robot_bridge.runtime.input import gamepad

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


def test_without_a_gamepad_nothing_moves(cli, policy, pad):
    assert "no gamepad" in cli("run", policy(1), "--port", "sim://pendulum", "--gamepad", status=2).stderr
