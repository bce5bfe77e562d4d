"""A world does what its name says, or is refused."""

from pathlib import Path

import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.errors import InputError
from robot_bridge.evaluate.tested_robot import load_subject
from robot_bridge.evaluate.worlds import parse_sweep
from robot_bridge.policy.contract import Action, Contract, Term
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.ranges import Ranges
from robot_bridge.profile.sampling import Range
from robot_bridge.robot.description import load_robot

BENCH = load_robot("pendulum")
CONTRACT = Contract(rate=50, observations=[Term(kind="joint_position")], action=Action(mode="offset"))
STEP = Policy(CONTRACT, lambda seen: np.full(seen.shape, 0.2))
BRIEF = {"duration": 0.2, "settle": 0, "sensitivity": False}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bench_with(actuator):
    """The bench's model with no damping on its joint, and these attributes in place of its forcerange."""
    text = BENCH.mjcf.read_text().replace(' damping="0.6"', "").replace('forcerange="-2.94 2.94"', actuator)
    Path("bench.xml").write_text(text)
    return "bench.xml"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"worlds": "delay=+10"}, "delay cannot be 10.*20ms"),
        ({"worlds": "payload=+200"}, "from 0 to 5 kg"),
        ({"worlds": "mass=x1..100"}, "mass cannot be 100"),
        ({"worlds": "delay=x2ms"}, "a factor is not a time"),
        ({"worlds": "delay=0.01..30ms"}, "seconds or ms"),
        ({"worlds": "delay=x2"}, "delay is 0 here"),
        ({"worlds": "i=x2"}, "i is 0 here"),
        ({"worlds": "gyro_noise=0.1"}, "no effect"),
        ({"worlds": "bearing_friction=0.1"}, "no effect"),
        ({"worlds": "base.mass=2"}, "no moving link 'base'"),
        ({"worlds": "pushed", "robot": "open-duck"}, "first push comes at 1 s"),
        ({"worlds": "duty_cap=0.5"}, "whole number from 1 to 1000.*0.1 %"),
        ({"worlds": "tired:voltage=6,5"}, "voltage=6,5 gives.*decimal point"),
        ({"worlds": "torque_limit=3.23,1.86,mass=1.1"}, "--sweep"),
        ({"sweeps": "torque_limit=1,86"}, "decimal point, 1.86"),
        ({"sweeps": "voltage=7,4"}, "decimal point, 7.4"),
        ({"sweeps": "torque_limit=3,23,1,86"}, "decimal point, 3.23"),
        ({"sweeps": "friction=x1,2"}, "decimal point, x1.2"),
        ({"seed": -1}, "seed cannot be -1"),
    ],
)
def test_what_cannot_be_meant_is_refused(options, cause):
    with pytest.raises(InputError, match=f"(?s){cause}"):
        api.evaluate(STEP, **{"robot": "so101", "plants": 0} | BRIEF | options)


@pytest.mark.parametrize(
    "text", ["p=4,16", "mass=1,2", "stiffness=30,20", "voltage=12,9,7", "voltage=7.0,4", "mass=x1,x3"]
)
def test_honest_lists_are_read(text):
    assert len(parse_sweep(text)) == text.count(",") + 1


def test_worlds_that_apply_even_in_part_are_run():
    told = []
    worlds = "mass=1", "noisy", "delay=10..30ms", "delay=5ms,elbow_flex.delay=x8", "Upper_Arm.mass=5"
    result = api.evaluate(STEP, robot="so101", worlds=worlds, plants=0, notify=told.append, **BRIEF)
    assert len({row.tracking_error_deg for row in result.rows}) == len(worlds)
    assert "noisy goes without gyro_noise and accelerometer_noise" in told[0]


def test_kv_counts_as_damping_and_a_missing_forcerange_cannot_be_scaled():
    model = bench_with('kv="1"')
    result = api.evaluate(STEP, model=model, sweeps="damping=1.0,x1,x3", **BRIEF | {"sensitivity": True})
    stated, same, damped = (row.tracking_error_deg for row in result.rows)
    assert stated == same < 0.9 * damped
    assert {"damping", "torque_limit"} & {entry.parameter for entry in result.sensitivity} == {"damping"}
    with pytest.raises(InputError, match="no forcerange"):
        api.evaluate(STEP, model=model, worlds="weak-motors", **BRIEF)


@pytest.mark.parametrize(("actuator", "stiffness"), [('kv="1" delay="0.004" nsample="4"', 20), ('kv="1"', 30)])
def test_a_models_actuators_get_the_ranges_of_their_own_form(actuator, stiffness):
    forms = {"law": 10, "mjcf": 20, "portable": 30}
    forms = {form: [Range(parameter="stiffness", centre=kp, low=kp, high=kp + 1)] for form, kp in forms.items()}
    options = {"model": bench_with(actuator), "ranges": Ranges(robot="pendulum", forms=forms)}
    assert load_subject(**options).ranges[0].centre == stiffness
    assert len(api.evaluate(STEP, **options, **BRIEF).rows) == 32


def test_a_simulation_that_diverges_is_a_fault_and_leaves_no_log():
    Path("bench.xml").write_text(BENCH.mjcf.read_text().replace('damping="0.6"', 'stiffness="1e9"'))
    result = api.evaluate(STEP, model="bench.xml", **BRIEF)
    assert result.rows[0].faulted
    assert not Path("MUJOCO_LOG.TXT").exists()
