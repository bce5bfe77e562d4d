"""A world does what its name says, or is refused."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.errors import InputError
from robot_bridge.evaluate.population import load_population
from robot_bridge.evaluate.world_syntax import read_sweeps, read_worlds
from robot_bridge.evaluate.worlds import Scale, Shift
from robot_bridge.policy.contract import Action, Contract, Term
from robot_bridge.policy.motion import Motion, Wave
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.ranges import Ranges
from robot_bridge.profile.sampling import Range
from robot_bridge.robot.description import load_robot

BENCH = load_robot("pendulum")
CONTRACT = Contract(rate=50, observations=[Term(kind="joint_position")], action=Action(mode="offset"))
TO_STEP = CONTRACT.model_copy(update={"reference": Motion(centre=[0.2], waves=[Wave(period=1, amplitude=[0.0])])})
STEP = Policy(CONTRACT, lambda seen: np.full(seen.shape, 0.2))
BRIEF = {"duration": 0.2, "settle": 0, "sensitivity": False, "out": False}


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
        ({"worlds": "tired:voltage=6,5"}, "'5' in .* has no parameter.*like 6.5"),
        ({"worlds": "torque_limit=3.23,1.86,mass=1.1"}, "`sweeps`"),
        ({"sweeps": "mass=1,2"}, "ambiguous.*mass=1.0,2.0 or mass=1.2"),
        ({"sweeps": "torque_limit=3,23,1,86"}, "or torque_limit=3.23,1.86"),
        ({"sweeps": "friction=x1,2"}, "or friction=x1.2"),
        ({"sweeps": "p=x1,5"}, "or p=x1.5"),
        ({"sweeps": "torque_limit=1,4..1,9"}, "or torque_limit=1.4..1.9"),
        ({"sweeps": {"mass": 1.2}}, "no list of values"),
        ({"sweeps": {"mass": [None]}}, "mass cannot be None"),
        ({"sweeps": {"mass": [np.nan]}}, "cannot read 'mass=nan'"),
        ({"worlds": {"mass": 1.2}}, "needs a name and changes"),
        ({"seed": -1}, "seed cannot be -1"),
    ],
)
def test_what_cannot_be_meant_is_refused(options, cause):
    with pytest.raises(InputError, match=f"(?s){cause}"):
        api.evaluate(STEP, **{"robot": "so101", "plants": 0} | BRIEF | options)


@pytest.mark.parametrize(
    "text", ["p=4,16", "mass=1, 2", "delay=10ms,20ms", "voltage=12,9,7.4", "voltage=7.0,4", "mass=x1,x3"]
)
def test_honest_lists_are_read(text):
    assert len(read_sweeps(text)) == text.count(",") + 1


def test_python_values_mean_what_their_texts_do():
    typed = {"friction": [1, np.float64(0.1), (0.1, 0.2), Scale(2), Scale(1, 3), Shift(-1e-5)], "delay": ["+20ms"]}
    assert read_sweeps(typed) == read_sweeps(["friction=1,0.1,0.1..0.2,x2,x1..3,+-1e-05", "delay=+20ms"])
    assert read_sweeps(typed)[5].changes[0][2:] == ("add", -1e-5, -1e-5)
    assert read_worlds({"tired": {"voltage": 6.5, "mass": Scale(1.1)}}) == read_worlds("tired:voltage=6.5,mass=x1.1")


def test_any_text_is_read_or_refused_and_a_decimal_comma_is_never_read():
    rng = np.random.default_rng(0)
    pieces = ["mass=", "delay=", "p=", "1", "20", "0.5", ",", ",", "..", "x", "+", "-", "ms", " ", ":", "e", "="]
    read = 0
    for _ in range(1500):
        text = rng.choice(pieces[:3]) + "".join(rng.choice(pieces[2:], rng.integers(1, 5)))
        for reader in (read_sweeps, read_worlds):
            with suppress(InputError):
                assert all(np.isfinite(change[3:]).all() for world in reader(text) for change in world.changes)
                read += 1
    assert read > 100
    for numbers in rng.uniform(0.1, 19, (50, 2)):
        with pytest.raises(InputError, match="ambiguous"):
            read_sweeps("mass=" + ",".join(f"{n:.2f}".replace(".", ",") for n in numbers[: rng.integers(1, 3)]))


def test_worlds_that_apply_even_in_part_are_run(caplog):
    caplog.set_level("INFO", "robot_bridge")
    worlds = "mass=1", "noisy", "delay=10..30ms", "delay=5ms,elbow_flex.delay=x8", "Upper_Arm.mass=5"
    result = api.evaluate(STEP, robot="so101", worlds=worlds, plants=0, **BRIEF)
    assert len({row.tracking_error_deg for row in result.rows}) == len(worlds)
    assert caplog.text.count("noisy skips gyro_noise and accelerometer_noise") == 1


def test_kv_counts_as_damping_and_a_missing_forcerange_cannot_be_scaled():
    model = bench_with('kv="1"')
    scored, options = Policy(TO_STEP, STEP.network), BRIEF | {"sensitivity": True, "tolerance": 20}
    result = api.evaluate(scored, model=model, sweeps="damping=1.0,x1,x3", **options)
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
    assert load_population(**options).ranges[0].centre == stiffness
    assert len(api.evaluate(STEP, **options, **BRIEF).rows) == 32


def test_a_simulation_that_diverges_is_a_fault_and_leaves_no_log():
    Path("bench.xml").write_text(BENCH.mjcf.read_text().replace('damping="0.6"', 'stiffness="1e9"'))
    result = api.evaluate(STEP, model="bench.xml", **BRIEF)
    assert result.rows[0].faulted
    assert not Path("MUJOCO_LOG.TXT").exists()
