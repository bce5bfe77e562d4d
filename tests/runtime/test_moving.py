import numpy as np
import pytest
from pytest import approx

from robot_bridge.bus import registers as reg
from robot_bridge.files import shipped
from robot_bridge.logs.reader import read_recording
from robot_bridge.robot.settings import RADIANS_PER_COUNT

INTO_THE_TABLE = np.array([0, 1.3, 0.3, 0.3, 0, 0])
INTO_ITSELF = np.array([0, -0.6, 1.69, 1.65, 0, 0])


def contacts_while(t, motion, seconds, **options):
    touched = []
    session = t.follow(lambda time: touched.extend(t.emulator.body.contacts()) or motion(time), seconds, **options)
    assert session.reason == "finished"
    return touched


def test_targets_are_limited_in_range_and_rate(trial):
    t = trial("so101?scenario=wrist-stops")
    t.follow(lambda time: np.array([0, 0, 0, 0, 99, 99]) * (1 if time < 1 else -1), 3.0, max_speed=3.0)
    _, counts = t.goals(5)
    assert np.abs(np.diff(counts)).max() == approx(3.0 * 0.02 / RADIANS_PER_COUNT, abs=1)
    assert 113 < counts.min() < 400 and 3700 < counts.max() < 3981
    t.assert_parked()


@pytest.mark.parametrize("supply", [5, 12])
@pytest.mark.parametrize("target", [INTO_THE_TABLE, INTO_ITSELF])
def test_the_arm_hits_neither_the_table_nor_itself(trial, supply, target):
    t = trial(f"so101?supply={supply}&seed=1")
    assert not contacts_while(t, lambda time: target, 1.5)
    t.assert_parked()


@pytest.mark.parametrize(("supply", "seed"), [(5, 2), (8.4, 1)])
def test_an_arm_that_trails_wild_targets_neither_cuts_through_the_table_nor_overshoots(trial, supply, seed):
    t = trial(f"so101?supply={supply}&payload=0.04&seed={seed}")
    poses = np.random.default_rng(seed).uniform(-2, 2, (40, 6))
    assert not contacts_while(t, lambda time: poses[int(time / 0.2)], 8.0)


def test_the_table_can_be_raised_or_touched(trial):
    def lowest_reach(**options):
        t = trial("so101")
        touched = contacts_while(t, lambda time: INTO_THE_TABLE, 1.0, **options)
        return t.angles[t.ended - 1, 1], bool(touched)

    raised, usual, touching = lowest_reach(table_height=0.08), lowest_reach(), lowest_reach(allow_table=True)
    assert raised[0] < usual[0] < touching[0]
    assert (raised[1], usual[1], touching[1]) == (False, False, True)


@pytest.mark.parametrize("url", ["supply=5&payload=0.05&seed=2", "supply=8.4&seed=5", "supply=12&payload=0.25"])
def test_hard_work_on_a_healthy_supply_stops_nothing(trial, url):
    def reach_out_then_race(time):
        return np.array([0, 0.9, -1.3, 0, 0, 0]) if time < 2 else 0.6 * np.sin(9 * time + np.arange(6)) - 0.3

    t = trial(f"so101?{url}")
    assert t.follow(reach_out_then_race, 3.5).reason == "finished"
    t.assert_parked()


@pytest.mark.parametrize(
    ("url", "rate"),
    [
        ("so101?loss=0.025&corrupt=0.025", 50),
        ("so101?scenario=bad-packets", 200),
        ("so101?echo=1&noise=0.05&spikes=0.03", 50),
        ("so101?scenario=mixed-firmware", 50),
        ("open-duck?loss=0.05&spikes=0.03", 50),
    ],
)
def test_a_noisy_bus_keeps_its_rate_and_stops_nothing(trial, url, rate):
    session = trial(url).follow(seconds=2.0, rate=rate)
    assert session.reason == "finished"
    assert session.cycle.ticker.late_ticks <= 0.01 * session.cycle.ticker.ticks


def test_errors_are_counted_for_the_servo_that_has_them(trial):
    session = trial("open-duck?scenario=checksum-noise").follow()
    assert session.reason == "finished"
    assert set(session.connection.driver.misses) == {32}


def test_deadlines_are_absolute_and_missed_ones_are_not_caught_up(trial):
    t = trial("pendulum")
    with t.open() as robot:
        times = [robot.reset().t]
        for tick in range(100):
            t.emulator.wait(0.075 if tick == 50 else 0.005)
            times.append(robot.step([0.1]).t)
        assert robot.session.cycle.ticker.late_ticks == 1
    assert times[-1] - times[0] == approx(103 * 0.02, abs=1e-9)
    assert np.diff(times).min() > 0.01


@pytest.mark.parametrize("supply", [5, 12])
def test_a_gripper_keeps_a_limited_grip_and_lets_go_when_told(trial, supply):
    t = trial(f"so101?scenario=gripping&supply={supply}")
    with t.open() as robot:
        robot.reset([0, 0, 0, 0, 0, 1.2])
        for _ in range(200):
            robot.step([0, 0, 0, 0, 0, -0.17])
        assert t.angles[-100:, 5] == approx(0.5, abs=0.03)
        assert np.all((t.duty[-100:, 5] < -0.1) & (t.duty[-100:, 5] > -0.25))
        assert not t.registers(reg.STATUS)[5]
        for _ in range(50):
            state = robot.step([0, 0, 0, 0, 0, 1.2])
        assert state.position[5] == approx(1.2, abs=0.05)


def test_what_the_gripper_holds_is_carried_down_to_rest(trial):
    t = trial("so101?scenario=gripping&gripper.angle=1.2")
    assert t.follow(lambda time: [0, 0, 0, 0, 0, 1.2 if time < 0.6 else -0.17], 2.0).reason == "finished"
    parking = t.powered[:, 5] & (np.arange(len(t.powered)) > t.ended)
    assert t.angles[parking, 5].max() < 0.55
    t.assert_parked()


def test_changing_the_state_in_place_does_not_get_past_the_rate_limit(trial):
    t = trial("pendulum")
    with t.open(record="run.mcap", max_speed=1.0) as robot:
        state = robot.reset()
        state.position += 2
        robot.session.target[:] = 2
        robot.step(state.position)
        assert robot.session.target == approx([0.02])
    assert read_recording("run.mcap").signals["position"].max() < 0.1


def test_a_joint_that_trips_its_overload_protection_is_relieved(trial):
    t = trial("so101?shoulder_pan.r36=10&shoulder_pan.r35=20")
    session = t.follow(lambda time: 0.1 * np.eye(6)[0] * (time > 0.6), 3.0, fault="shoulder_pan.blocked=1")
    assert session.reason == "blocked" and "overload" in session.message
    assert abs(t.duty[-1, 0]) < 0.1


def test_a_foot_switch_that_never_changes_is_reported(cli):
    run = ("run", shipped("sim", "open-duck-gait.onnx"), "--command", "vx=0.15", "--duration", 3, "--json", "--port")
    assert "left_foot switch never changed" in cli(*run, "sim://open-duck?feet=open").json["warnings"][0]
    assert not cli(*run[:2], *run[4:], "sim://open-duck?feet=closed").json["warnings"]  # Standing shows nothing.


@pytest.mark.parametrize(("flags", "turn"), [(0xF6, 0), (0x20, 0), (0x00, 1500)])
def test_one_false_reply_that_passes_its_checksum_changes_nothing(trial, flags, turn):
    t = trial("pendulum")
    with t.open() as robot:
        robot.reset([0.2])
        bus = robot.session.connection.driver
        sync_read = bus.sync_read

        def spliced(*arguments):
            del bus.sync_read
            ((servo, reply),) = sync_read(*arguments).items()
            position = (int.from_bytes(reply.payload[:2], "little") + turn).to_bytes(2, "little")
            return {servo: reply._replace(code=flags, payload=position + reply.payload[2:])}

        bus.sync_read = spliced
        positions = [robot.step([0.2]).position[0] for _ in range(4)]
    assert positions == approx([0.2] * 4, abs=0.05) and robot.session.reason == "finished"
