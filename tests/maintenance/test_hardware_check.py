import re
import signal

import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.errors import BridgeError

OTHER = {
    "sync_read": "stall",
    "baud_ack": "0",
    "state_reset": "powered",
    "torque_on": "snap",
    "zero_acceleration": "50",
    "turn_counter": "wraps",
}


def checked_safely(robot):
    """The answers that are not as assumed, after seeing that the servo moved little and is as it was found."""
    start, excursions = np.array(robot.truth().angles), []
    robot.watchers.append(lambda emulator: excursions.append(np.abs(emulator.body.angles - start).max()))
    settings = [bytes(servo.memory[:42] + servo.memory[44:55] + servo.memory[80:]) for servo in robot.servos]
    result = api.hardware_check(robot)
    assert max(excursions) < np.radians(12) and robot.time < 60
    assert [bytes(servo.memory[:42] + servo.memory[44:55] + servo.memory[80:]) for servo in robot.servos] == settings
    assert robot.truth().eeprom_saves == 0
    return {answer.key: answer.answer for answer in result.answers if answer.answer != answer.assumed}


@pytest.mark.parametrize(
    ("base", "readings"), [("so101?supply=12", {}), ("so101?supply=5", OTHER), ("so101?5.turns=1", OTHER)]
)
def test_each_uncertain_behaviour_is_told_from_its_alternative(emulated, base, readings):
    robot = emulated(base + "".join(f"&{key}={value}" for key, value in readings.items()))
    assert checked_safely(robot) == readings


def test_the_terminal_answers_yes_or_no(cli):
    printed = cli("hardware-check", "--port", "sim://so101?sync_read=stall").stdout
    assert re.search(r"3 +Do the servos after a silent one still answer\? +no\n", printed)
    assert printed.count(" yes\n") == 11 and "says no to 3." in printed


def test_a_servo_that_drops_locked_writes_is_never_unlocked_to_learn_more(emulated):
    answers = checked_safely(emulated("so101?locked_writes=drop&settings=factory"))
    assert answers == {"locked_writes": "drop", "baud_ack": None, "zero_acceleration": None, "turn_counter": None}


@pytest.mark.parametrize("moment", [0.6, 2.1, 2.3, 2.6, 3.4, 7.0])
def test_signals_at_any_moment_leave_the_servo_limp_and_as_found(emulated, moment):
    robot = emulated("so101")
    found = bytes(robot.servos[4].memory[:42])

    def terminate(emulator):
        if emulator.time > moment and callable(signal.getsignal(signal.SIGTERM)):
            signal.raise_signal(signal.SIGTERM)

    robot.watchers.append(terminate)
    with pytest.raises(KeyboardInterrupt):
        api.hardware_check(robot)
    assert robot.servos[4].memory[:42] == found and robot.servos[4].baud == 1_000_000


def test_a_powered_robot_is_not_dropped(emulated):
    robot = emulated("so101?torque=1")
    with pytest.raises(BridgeError, match="needs it limp"):
        api.hardware_check(robot)
    assert all(robot.truth().powered)


def test_an_existing_file_is_refused_before_any_motion(emulated, tmp_path):
    robot, out = emulated("so101"), tmp_path / "check.json"
    out.write_text("mine")
    with pytest.raises(BridgeError, match="already exists"):
        api.hardware_check(robot, out=out)
    assert out.read_text() == "mine" and not robot.audit.events
