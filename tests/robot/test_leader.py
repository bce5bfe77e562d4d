from contextlib import ExitStack

import pytest

from robot_bridge import api
from robot_bridge.api._ports import connect
from robot_bridge.bus import adapters
from robot_bridge.bus.errors import PortError
from robot_bridge.calibration.files import lerobot_text
from robot_bridge.calibration.lookup import read_sweeps
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError, SafetyError
from robot_bridge.robot.adapter_choice import default_port
from tests.serving import served

LEADERS_SERVOS = "variant=sts3215-7.4v&supply=5&r14=120&2.r14=80"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def open_robot(port, **options):
    with api.open_robot(port, record=False, **options) as robot:
        robot.session.arm()


def record(port):
    api.record(port, out="motion.mcap")


@pytest.mark.parametrize(
    ("settings", "role"),
    [
        ("leader=1", "leader"),
        (LEADERS_SERVOS, "leader"),  # LeRobot has taken it for the follower once.
        ("leader=1&6.r14=80", "leader"),
        ("settings=factory", "unknown"),
        ("settings=factory&variant=sts3215-7.4v&supply=5&r14=120", "unknown"),
        ("r21=32", "follower"),
        ("1.r14=120&3.r14=120&4.r14=120", "follower"),
    ],
)
def test_doctor_says_which_arm_it_is(settings, role):
    assert api.doctor(f"sim://so101?{settings}").role == role


@pytest.mark.parametrize("command", [open_robot, record, api.hardware_check])
def test_nothing_moves_a_leader(command):
    leader = Emulator.from_url("sim://so101?leader=1")
    with pytest.raises(SafetyError, match=r"looks like the leader.*\n.*allow_leader"):
        command(leader)
    assert not leader.audit.events


def test_an_arm_that_holds_a_leaders_file_is_a_leader(tmp_path):
    arm = Emulator.from_url("sim://so101")
    (tmp_path / "my_leader.json").write_text(lerobot_text(arm.robot, read_sweeps(connect(arm).driver, arm.robot)))
    with pytest.raises(SafetyError, match=r"my_leader\.json"):
        open_robot(arm, calibration=tmp_path / "my_leader.json")


def test_the_owner_can_overrule_it(cli):
    result = cli("hardware-check", "--port", "sim://so101?leader=1", "--allow-leader", "--json").json
    assert result["answers"][0]["answer"] == "apply"


def test_a_leader_can_be_calibrated_and_released():
    leader = Emulator.from_url("sim://so101?leader=1&torque=1")
    assert api.release(leader).limp == [1, 2, 3, 4, 5, 6]
    assert api.calibrate(leader, joints=["wrist_roll"]).changed == [5]


def test_doubt_is_stated_in_the_question(tmp_path):
    questions = []
    with served("sim://so101?settings=factory", tmp_path / "arm") as arm, pytest.raises(InputError, match="cancelled"):
        open_robot(tmp_path / "arm", confirm=lambda question: questions.append(question) or False)
    assert "may be the leader" in questions[0] and not arm.audit.events


def test_of_two_adapters_the_followers_is_pointed_out(tmp_path, monkeypatch):
    links = {"leader=1": tmp_path / "first", "seed=1": tmp_path / "second"}
    monkeypatch.setattr(
        adapters, "find_adapters", lambda: [adapters.Adapter(str(link), "CH343", None) for link in links.values()]
    )
    with ExitStack() as stack:
        arms = [stack.enter_context(served(f"sim://so101?{settings}", link)) for settings, link in links.items()]
        with pytest.raises(PortError, match=r"first.*looks like the leader\n.*second.*looks like the follower"):
            default_port()
    assert not any(arm.audit.events for arm in arms)
