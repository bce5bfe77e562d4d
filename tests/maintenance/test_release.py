import pytest

from robot_bridge import api
from tests.serving import served


@pytest.mark.parametrize(
    "faults",
    ["voltage=16", "2.temperature=80&3.id=4", "request_loss=0.3&corrupt=0.2&echo=1", "5.baud=57600&6.id=99", "r8=0"],
)
def test_every_servo_goes_limp_whatever_is_wrong(emulated, faults):
    robot = emulated(f"so101?torque=1&{faults}")
    assert all(robot.truth().powered)
    api.release(robot)
    truth = robot.truth()
    assert not any(truth.powered) and truth.goals_written == truth.eeprom_saves == 0


def test_servos_that_cannot_be_reached_are_named(cli):
    result = cli("release", "--port", "sim://so101?torque=1&cut=4", "--json", status=1)
    assert result.json == {"limp": [1, 2, 3, 4], "unconfirmed": [5, 6]}


def test_only_a_yes_lets_a_holding_arm_fall(cli, tmp_path):
    with served("sim://so101?torque=1", tmp_path / "arm") as arm:
        for answer in ("n\n", "", "\n"):
            cli("release", "--port", tmp_path / "arm", stdin=answer, status=2)
        assert not arm.audit.events
        cli("release", "--port", tmp_path / "arm", stdin="y\n")
    assert not any(arm.truth().powered)
