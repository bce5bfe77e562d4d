"""`run` in a process of its own, through a pty."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from robot_bridge.logs.reader import read_recording
from tests.serving import served

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a pty that takes 1 Mbit/s")

RUN = """
import sys
from robot_bridge.cli.app import main
from robot_bridge.runtime.safety import monitors
from robot_bridge.runtime.safety import caretaker
monitors.STALE = monitors.IMU_STALE = monitors.IMU_LAPSE = caretaker.PATIENCE = 60  # A loaded machine stalls.
sys.modules.update(scipy=None, numba=None)  # So that importing one fails.
main()
"""


def start(policy, *options, **streams):
    command = [sys.executable, "-c", RUN, "run", policy, "--port", "port", "--json", *map(str, options)]
    return subprocess.Popen(command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | streams)


def wait_until(check, process):
    while not check():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


def test_a_real_port_needs_a_yes_and_no_simulator(policy):
    with served("sim://open-duck", "port") as duck:
        refused = start(policy(14), stdin=subprocess.PIPE)
        assert "will move" in refused.communicate("n\n")[1] and refused.returncode == 2
        assert not duck.audit.events
        accepted = start(policy(14), "--yes", "--duration", 0.5)
        result = json.loads(accepted.communicate()[0])
        assert (accepted.returncode, result["robot_state"], result["fell"]) == (0, "holding", False)


def test_after_kill_9_the_recording_opens_and_the_next_run_takes_over(policy):
    with served("sim://so101?shoulder_lift.angle=-1&elbow_flex.angle=0.5&torque=1", "port") as arm:
        killed = start(policy(), "--yes", "--record", "killed.mcap")
        wait_until(lambda: arm.audit.counts["goal"] > 6 * 100, killed)
        killed.kill()
        killed.communicate()
        recording = read_recording("killed.mcap")
        assert recording.stop_reason is None and len(recording.signals["t"]) >= 25
        assert arm.audit.counts["torque_on"] == 0 and all(servo.motor.powered for servo in arm.servos)

        terminal, its_end = os.openpty()  # The next run shows its live view here, until the terminal closes.
        second = start(policy(), "--yes", stderr=its_end)
        os.close(its_end)
        shown = b""
        while b"bus errors" not in shown or b" V " not in shown:
            shown += os.read(terminal, 1000)
        os.close(terminal)
        second.send_signal(signal.SIGHUP)
        result = json.loads(second.communicate()[0])
        assert (second.returncode, result["stop_reason"], result["robot_state"]) == (130, "interrupted", "limp")
    truth = arm.truth()
    assert not any(truth.powered) and not truth.eeprom_saves and truth.largest_arming_jump == 0
