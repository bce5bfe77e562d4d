import pytest

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.runtime.safety.stops import Stop


def opened(url, **options):
    return api.open_robot(f"sim://{url}", record=False, **options)


@pytest.mark.parametrize(("limit", "rated"), [(80, 7.4), (90, 7.4), (91, None), (120, None), (134, None), (135, 12)])
def test_a_voltage_limit_tells_the_type_only_at_its_ends(limit, rated):
    assert api.doctor(f"sim://pendulum?supply=5&r14={limit}").servos[0].rated_voltage == rated


@pytest.mark.parametrize("limits", ["r14=120", "r14=110", "r14=120&2.r14=80", "r14=140&3.r14=120", "r14=140&3.r14=80"])
def test_a_higher_supply_is_not_advised_while_any_servo_may_be_the_low_voltage_type(cli, limits):
    result = api.doctor(f"sim://so101?supply=5&{limits}")
    said = " ".join([*result.notes, *(problem.message for problem in result.findings)])
    assert "use a 12 v" not in said.casefold() and "C001" in said


def test_it_is_advised_for_servos_that_are_all_known_to_take_it():
    (problem,) = api.doctor("sim://pendulum?supply=5&r14=140").findings
    assert "Use a 12 V supply" in problem.message


def test_a_supply_just_over_an_unknown_servos_limit_sends_the_owner_to_its_label():
    emulator = Emulator.from_url("sim://so101?supply=12.2&r14=120")
    with pytest.raises(Stop, match="read the servo's label") as refusal, api.open_robot(emulator, record=False):
        pass
    assert "use 12 V" not in str(refusal.value) and not emulator.audit.events


def test_among_12v_servos_that_supply_runs_with_the_doubt_stated(caplog):
    with opened("so101?supply=12.2&4.r14=120") as robot:
        robot.session.arm()
        for _ in range(25):  # Longer than the monitor bears a supply that is too high.
            robot.step(robot.session.target)
    assert "The type of wrist_flex (ID 4) is unknown" in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "open-duck?variant=sts3215-12v&supply=8.9",
        "open-duck?variant=sts3215-12v&supply=8.6",
        "open-duck?variant=sts3215-12v&supply=9.3&r14=120",
        "so101?variant=sts3215-12v&supply=8.8",
    ],
)
def test_a_flat_three_cell_pack_is_not_taken_for_a_full_two_cell_one(url):
    with pytest.raises(Stop, match="3 cells is flat"), opened(url):
        pass
    assert any("3 cells is flat" in problem.message for problem in api.doctor(f"sim://{url}").findings)


@pytest.mark.parametrize(
    "url", ["open-duck?supply=8.4", "open-duck?variant=sts3215-12v&supply=11.1", "so101?variant=sts3215-12v&supply=9"]
)
def test_a_charged_pack_and_a_mains_supply_are_taken(url):
    with opened(url) as robot:
        assert robot.session.voltage == pytest.approx(float(url.rpartition("=")[2]), abs=0.2)
