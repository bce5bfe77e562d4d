import numpy as np
import pytest

from robot_bridge.api._ports import connect
from robot_bridge.bus import registers as reg
from robot_bridge.bus.errors import BusError, NoReplyError
from robot_bridge.bus.poller import Poller

ARM = (1, 2, 3, 4, 5, 6)


def ticks(connection, poller, count):
    """Each tick's feedback, and the seconds that it took, at 50 Hz."""
    transport = connection.transport
    for _ in range(count):
        start = transport.now()
        yield poller.poll(), transport.now() - start
        transport.sleep_until(start + 0.02)


def test_one_block_read_gives_each_servos_state():
    connection = connect("sim://so101?supply=5&2.position=1000&6.temperature=75")
    connection.driver.set((1,), reg.GOAL_POSITION, 1200)
    connection.emulator.wait(0.15)
    feedback = Poller(connection.driver, ARM, detailed=True).poll()
    assert feedback.complete
    assert feedback.speed[0] < -500 and feedback.load[0] > 0 and feedback.setpoint[0] < feedback.position[0]
    assert feedback.position[1] == pytest.approx(1000, abs=30)
    assert feedback.voltage == pytest.approx(5, abs=0.5)
    assert (feedback.temperature[5], feedback.status[5]) == (pytest.approx(75, abs=1), 4)


@pytest.mark.parametrize("fault", ["loss=0.05", "corrupt=0.05", "late=0.05", "loss=0.05&echo=1&noise=0.1"])
def test_five_percent_of_bad_replies_cost_neither_the_rate_nor_the_other_readings(fault):
    connection = connect(f"sim://open-duck?stand=1&{fault}")
    rows = list(ticks(connection, Poller(connection.driver, connection.robot.ids), 150))
    assert max(seconds for _, seconds in rows) < 0.016
    assert np.mean([feedback.fresh for feedback, _ in rows]) > 0.93
    assert all((feedback.voltage[feedback.fresh] == 7.4).all() for feedback, _ in rows)
    assert sum(connection.driver.misses.values()) > 50


@pytest.mark.parametrize("silent", [20, 32, 14])
@pytest.mark.parametrize("reading", ["gap", "stall"])
def test_a_silent_servo_costs_under_5_ms_and_shows_its_age(silent, reading):
    connection = connect(f"sim://open-duck?stand=1&sync_read={reading}")
    poller, index = Poller(connection.driver, connection.robot.ids), connection.robot.ids.index(silent)
    ((_, healthy),) = ticks(connection, poller, 1)
    connection.emulator.inject(f"{silent}.silent=1")
    rows = list(ticks(connection, poller, 12))[3 if reading == "stall" else 0 :]
    assert max(seconds for _, seconds in rows) < healthy + 0.005
    assert all(feedback.fresh.sum() == 13 and not feedback.fresh[index] for feedback, _ in rows)
    assert rows[-1][0].t - rows[-1][0].heard_at[index] == pytest.approx(0.24, abs=0.01)
    connection.emulator.inject(f"{silent}.silent=0")
    assert poller.poll().complete


def test_a_cut_chain_does_not_use_up_the_tick():
    connection = connect("sim://open-duck?stand=1&cut=3@0.1")
    rows = list(ticks(connection, Poller(connection.driver, connection.robot.ids), 25))
    assert max(seconds for _, seconds in rows) < 0.016
    assert rows[-1][0].fresh.tolist() == [True] * 3 + [False] * 11


@pytest.mark.parametrize("late_by", [0.0195, 0.02, 0.04, 0.06, 0.1])
def test_a_reply_that_lands_in_a_later_tick_is_never_taken_as_fresh(late_by):
    connection = connect("sim://so101")
    poller = Poller(connection.driver, ARM)
    connection.emulator.inject(f"3.late=1&late_by={late_by}")
    assert not any(feedback.fresh[2] for feedback, _ in ticks(connection, poller, 30))


def test_late_replies_never_answer_for_another_register():
    bus = connect("sim://so101?late=0.3&late_by=0.032").driver
    for _ in range(40):
        assert (bus.read(1, reg.P_GAIN), bus.read(1, reg.MAX_TEMPERATURE_LIMIT)) == (16, 70)


def test_an_echo_is_not_a_reply():
    bus = connect("sim://so101?echo=1&1.position=2000&2.silent=1").driver
    assert bus.read(1, reg.PRESENT_POSITION) == pytest.approx(2000, abs=3)
    assert (bus.ping(1), bus.ping(2), bus.write(2, reg.LOCK, 1)) == (0, None, False)


@pytest.mark.parametrize("echo", [0, 1])
def test_a_ping_reply_with_the_voltage_flag_is_not_mistaken_for_an_echo(echo):
    connection = connect(f"sim://so101?voltage=16&echo={echo}")
    connection.emulator.wait(0.1)
    assert connection.driver.ping(1) == 1


@pytest.mark.parametrize("start", ["", "@0.2"])
def test_single_reads_take_over_when_sync_read_misbehaves(start):
    connection = connect(f"sim://so101?3.bad_sync_read=1{start}")
    rows = list(ticks(connection, Poller(connection.driver, ARM), 150))
    assert np.mean([feedback.fresh[2] for feedback, _ in rows]) > 0.85
    assert max(feedback.t - feedback.heard_at.min() for feedback, _ in rows) < 0.03


def test_a_setting_arrives_over_a_lossy_wire():
    connection = connect("sim://so101?request_loss=0.15&loss=0.1")
    connection.driver.set(ARM, reg.P_GAIN, range(20, 26))
    assert [reg.P_GAIN.get(servo.memory) for servo in connection.emulator.servos] == list(range(20, 26))


def test_a_setting_that_does_not_take_is_an_error():
    bus = connect("sim://so101?locked_writes=drop").driver
    bus.set(ARM, reg.LOCK, 1)
    with pytest.raises(BusError, match="keeps P_Coefficient at 16"):
        bus.set(ARM, reg.P_GAIN, 20)


def test_a_failed_read_names_the_silent_servos():
    with pytest.raises(NoReplyError, match="ID 5, 6"):
        connect("sim://so101?cut=4").driver.read_all(ARM, reg.PRESENT_POSITION)


def test_a_last_chance_outwaits_a_slow_host():
    connection = connect("sim://so101")
    poller = Poller(connection.driver, ARM)
    connection.emulator.inject("late=1&late_by=0.015")
    assert not poller.poll().fresh.any()
    connection.transport.sleep_until(connection.transport.now() + 0.02)
    assert poller.poll(last_chance=ARM).complete
