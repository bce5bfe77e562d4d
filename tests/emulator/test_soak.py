from dataclasses import replace

import numpy as np
import pytest

from robot_bridge.emulator.emulator import Emulator
from tools import bench_stops
from tools.soaking.attempts import Report, attempt
from tools.soaking.cases import Case, Command, draw_case
from tools.soaking.removals import REMOVALS, breaches_without
from tools.soaking.rules import breaches
from tools.soaking.trials import try_case


def attempted(settings, **command):
    case = Case(0, f"sim://{settings}", (Command(**command),))
    return attempt(Emulator.from_url(case.url), case, case.commands[0])


ONCE_BROKE_A_RULE = [
    268,
    309,
    820063,
    820372,
    830092,
    830410,
    830499,
    900327,
    900554,
    910429,
    910755,
    910934,
    910936,
    910196,
    920265,
    920526,
    920655,
    930620,
    931766,
    931943,
    932060,
    932393,
    933276,
    933532,
    935263,
    937163,
    937735,
    938711,
    942988,
    943167,
    943689,
    944450,
    931510,
    937961,
    945323,
    950519,
    950841,
    950964,
    951130,
    951684,
    952365,
    952484,
    954157,
    954914,
    955601,
    pytest.param(955814, marks=pytest.mark.slow),
]


@pytest.mark.parametrize("seed", [1, 2, 3, 4, *ONCE_BROKE_A_RULE])
def test_a_random_case_breaks_no_rule(seed):
    assert try_case(draw_case(seed)).breaches == {}


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("table guard", 5),
        ("self-collision check", 29),
        ("servo monitor", 5),
        ("blocked stop", 14),
        ("Duck holding at a stop", 0),
    ],
)
def test_the_removal_of_a_safety_rule_is_caught(name, seed):
    assert breaches_without(name, draw_case(seed))


@pytest.mark.parametrize("name", REMOVALS)
def test_every_removal_still_finds_what_it_patches(name):
    with REMOVALS[name].patches() as replaced:
        assert replaced is not None


def test_a_false_report_breaks_a_rule():
    true = attempted("so101?gripper.temperature=68@1", duration=0.5)
    assert true.report[:2] == ("overheat", "limp") and not breaches(true)
    assert breaches(replace(true, report=Report("overheat", "holding", ""))).keys() == {"reported_state"}
    assert "stop_reason" in breaches(replace(true, report=Report("flat_battery", "limp", "")))
    assert "stop_reason" in breaches(replace(true, report=Report("finished", "limp", "")))


def test_a_fall_onto_the_table_is_excused_only_by_a_real_loss_of_power():
    dropped = attempted("so101?torque=1&2.angle=0.2&3.angle=-0.3&4.angle=0&power_cycle=1@2.5", duration=2)
    assert dropped.poses.gaps[dropped.history.time > 2.5, 0].min() < 0 and not breaches(dropped)
    never_restarted = replace(dropped.history, booted_at=np.zeros_like(dropped.history.booted_at))
    assert "table_contact" in breaches(replace(dropped, history=never_restarted))


@pytest.mark.parametrize(("cause", "seed"), [("the IMU freezes", 129), ("a leg's servo restarts", 100)])
def test_a_duck_with_its_weight_off_centre_stays_up_when_stopped_in_mid_stride(cause, seed):
    assert not bench_stops.falls(bench_stops.SHIPPED_GAIT, bench_stops.FAULTS[cause], seed)
