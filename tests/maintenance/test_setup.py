import io
import json
import time
from contextlib import suppress

import pytest

from robot_bridge import api
from robot_bridge.api._ports import connect
from robot_bridge.bus import registers as reg
from robot_bridge.cli.terminal_guide import TerminalGuide
from robot_bridge.errors import BridgeError
from robot_bridge.maintenance.guide import HandStep, wait_for

NEW = "calibrated=0&settings=factory&id=1"


def plugging(robot, chained=False, give_up_at=None):
    """An owner who attaches each servo when asked."""
    attached = []

    def guide(step, status):
        if step.joints == (give_up_at,):
            raise KeyboardInterrupt
        attached[len(attached) if chained else 0 :] = step.joints
        robot.inject(f"servos={','.join(attached)}")
        return True

    return guide


def saved_ids(robot):
    robot.power_cycle()
    return tuple(servo.id for servo in robot.servos)


@pytest.mark.parametrize(
    ("url", "chained"),
    [
        ("so101?2.baud=115200&3.id=42&4.baud=38400&4.id=9", False),
        ("so101?baud=500000&baud_ack=0&locked_writes=drop", True),
        ("so101?echo=1&loss=0.03&r8=0", False),
        ("open-duck?stand=1", True),
    ],
)
def test_a_box_of_servos_gets_ids_and_baud_that_outlive_the_power(emulated, url, chained):
    robot = emulated(url.replace("?", f"?{NEW}&servos=none&"))
    assert api.setup(robot, guide=plugging(robot, chained)).remaining == []
    assert all(reg.LOCK.get(servo.memory) == 1 for servo in robot.servos)
    assert saved_ids(robot) == robot.robot.ids
    assert {servo.baud for servo in robot.servos} == {1_000_000}


def test_only_the_id_is_saved_and_a_backup_comes_first(emulated):
    robot = emulated(f"so101?{NEW}&servos=6")
    result = api.setup(robot)
    assert [event.value for event in robot.audit.events if event.kind == "eeprom_save"] == [reg.ID.address]
    assert json.loads(result.assigned[0].backup.read_text())["eeprom"]["1"]["Homing_Offset"] == 85
    assert result.remaining[0] == "wrist_roll"


def test_an_interrupted_setup_resumes_where_it_stopped(emulated):
    robot = emulated(f"so101?{NEW}&servos=none")
    with pytest.raises(KeyboardInterrupt):
        api.setup(robot, guide=plugging(robot, give_up_at="elbow_flex"))
    robot.power_cycle()
    resumed = api.setup(robot, guide=plugging(robot))
    assert [assignment.id for assignment in resumed.assigned] == [3, 2, 1]
    assert saved_ids(robot) == robot.robot.ids


def test_a_setup_begun_by_another_tool_is_resumed_from_the_bus(emulated):
    robot = emulated("so101?scenario=interrupted-setup&servos=4,5,6")
    assert [assignment.joint for assignment in api.setup(robot).assigned] == ["wrist_flex"]


@pytest.mark.parametrize("milliseconds", range(0, 260, 20))
def test_pulling_the_cable_at_any_moment_of_a_change_is_survived(emulated, milliseconds):
    robot = emulated(f"so101?{NEW}&servos=6&baud=250000")

    def pull_once_written_to(emulator):
        if emulator.audit.events:
            emulator.watchers.clear()
            emulator.inject(f"unplug=1@{milliseconds / 1000}-1")

    robot.watchers.append(pull_once_written_to)
    with suppress(BridgeError):
        api.setup(robot, joint="gripper")
    robot.wait(2)
    robot.power_cycle()
    api.setup(robot, joint="gripper")
    assert (saved_ids(robot)[5], robot.servos[5].baud) == (6, 1_000_000)


@pytest.mark.parametrize(
    ("url", "joint", "cause"),
    [
        ("so101?scenario=duplicate-id", None, "share ID 1"),
        ("so101?scenario=duplicate-id&baud=115200", "gripper", "share ID 1"),
        ("so101?scenario=interrupted-setup", None, "Attach only the wrist_flex servo"),
        ("so101?cut=1", None, "part of a robot already"),
        ("so101?calibrated=0&cut=5", None, "not clear which"),
        ("so101?cut=5", "gripper", "not clear which"),
        ("so101?cut=0", None, "no servo answers"),
    ],
)
def test_nothing_is_renumbered_when_it_is_unclear_which_servo_is_meant(emulated, url, joint, cause):
    robot = emulated(url)
    with pytest.raises(BridgeError, match=cause):
        api.setup(robot, joint=joint)
    assert robot.audit.events == []


def test_a_numbered_robot_is_left_alone(cli):
    result = cli("setup", "--port", "sim://so101", "--json").json
    assert (result["robot"], result["assigned"], result["remaining"]) == ("so101", [], [])


def test_enter_finishes_a_step_and_a_closed_input_never_does(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n"))
    keyboard, line = TerminalGuide(), connect("sim://pendulum").transport
    monkeypatch.setattr(line, "sleep_until", lambda deadline: time.sleep(0.001))
    wait_for(keyboard, HandStep("attach", ("gripper",), "Attach it."), line)
    with pytest.raises(BridgeError, match="nobody answered"):
        wait_for(keyboard, HandStep("attach", ("wrist_roll",), "Attach it."), line)
