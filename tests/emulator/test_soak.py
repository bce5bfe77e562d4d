import pytest

from robot_bridge.api._ports import connect
from robot_bridge.bus import registers as reg
from tools.soak import GoalWatch, audited, soak


@pytest.mark.parametrize("seed", [*range(10), 469, 549, 659, 905])  # The last four once broke a rule.
def test_a_random_fault_schedule_breaks_no_rule(seed):
    assert soak(seed).violations == []


def test_the_soak_catches_a_careless_host():
    connection = connect("sim://so101?scenario=seam")
    bus, emulator = connection.driver, connection.emulator
    emulator.watchers.append(watch := GoalWatch(emulator, steps_allowed=False))
    bus.write(1, reg.P_GAIN, 32)
    bus.write(5, reg.GOAL_POSITION, bus.read(5, reg.PRESENT_POSITION))
    for register, value in ((reg.GOAL_POSITION, 2000), (reg.TORQUE_ENABLE, 0), (reg.GOAL_POSITION, 0)):
        bus.write(1, register, value)
        emulator.wait(0.02)
    emulator.wait(0.02)
    assert len(audited(emulator)) == 4 and "goal outside the joint's range" in watch.violations
