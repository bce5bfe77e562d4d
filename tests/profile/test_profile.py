import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from robot_bridge import api
from robot_bridge.errors import InputError
from robot_bridge.files import shipped
from robot_bridge.outputs import write_result
from robot_bridge.profile.profile import assumed_profile, load_profile
from robot_bridge.profile.ranges import all_ranges, load_ranges, ranges_for
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.profile.sampling import Range, covered, draw_units, sample
from robot_bridge.robot.description import load_robot

ARM = assumed_profile(typical_params(load_robot("so101")))


def test_profile_and_ranges_survive_a_round_trip(tmp_path):
    assert load_profile(write_result(tmp_path / "profile.json", ARM)) == ARM
    assert load_ranges(write_result(tmp_path / "ranges.json", all_ranges(ARM))) == all_ranges(ARM)


@pytest.mark.parametrize("name", ["so101-12v", "pendulum-sts3215-12v", "pendulum-sts3250"])
def test_reference_profiles_open_and_say_where_they_came_from(name):
    profile = load_profile(shipped("calibration", f"{name}.json"))
    assert profile.scores["law"].rms_deg < profile.scores["stock"].rms_deg
    assert "github.com" in " ".join(profile.provenance.notes)
    assert len(draw_units(profile.params(), ranges_for(profile), 3)) == 3


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda p: p["joints"]["gripper"].pop("damping"), "gripper lacks damping"),
        (lambda p: p["joints"]["gripper"]["armature"].update(value=-1), "gripper.armature must be"),
        (lambda p: p["joints"]["gripper"]["friction"].update(value=float("nan")), "finite"),
        (lambda p: p.update(format_version=2), "format_version"),
        (lambda p: p["loop_latency"].update(value=5), "loop_latency must be"),
        (lambda p: p["link_mass"].update(base=p["loop_latency"]), "link_mass.base must be"),
        (lambda p: p["loadings"].update(gripper={"damping": {"heat": 3}}), "more than 1"),
        (lambda p: p.update(bench_load={"inertia": 0, "gravity_torque": 1}), "inertia above 0"),
    ],
)
def test_a_damaged_profile_names_its_fault(tmp_path, edit, message):
    content = ARM.model_dump(mode="json")
    edit(content)
    (tmp_path / "profile.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        load_profile(tmp_path / "profile.json")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"parameter": "stifness"}, "forms.law.0: stifness is none of"),
        ({"low": -5, "distribution": "uniform"}, "stiffness must be from 0"),
        ({"centre": 0}, "above zero"),
        ({"parameter": "mass", "target": "tail", "operation": "scale"}, "no link 'tail'"),
    ],
)
def test_a_mistyped_range_is_refused_rather_than_left_out(tmp_path, edit, message):
    content = all_ranges(ARM).model_dump(mode="json")
    content["forms"]["law"][0] |= edit
    (tmp_path / "ranges.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        api.tune(ARM, ranges=tmp_path / "ranges.json")


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.floats(0.01, 10), st.floats(1, 50), st.sampled_from(["uniform", "log_uniform"]), st.floats(-1, 1))
def test_draws_keep_their_distribution_whatever_their_loadings(low, ratio, distribution, loading):
    entry = Range(
        parameter="friction", centre=low, low=low, high=low * ratio, distribution=distribution, loadings={"a": loading}
    )
    values = sample([entry], 1500)
    assert covered([entry], np.clip(values, low, low * ratio)).all() and values.min() >= low * (1 - 1e-9)
    assert entry.at(0.44) * (1 - 1e-9) <= np.median(values) <= entry.at(0.56) * (1 + 1e-9)


def test_one_supply_moves_every_joints_stiffness_and_torque_limit_together():
    exact = assumed_profile(typical_params(load_robot("open-duck")), spread=0.01)
    units = draw_units(exact.params(), ranges_for(exact), 200)
    stiffness = [unit.value("stiffness", "left_knee") for unit in units]
    limit = [unit.value("torque_limit", "right_knee") for unit in units]
    assert np.corrcoef(stiffness, limit)[0, 1] > 0.9


def test_the_spread_between_logs_widens_a_range():
    def width(profile):
        (entry,) = (r for r in ranges_for(profile) if (r.parameter, r.target) == ("damping", "elbow_flex"))
        return np.log(entry.high / entry.low) / 2

    scattered = ARM.model_copy(update={"repeat_spread": {"elbow_flex": {"damping": 0.2}}})
    assert width(scattered) == approx(np.hypot(width(ARM), 1.645 * 0.2))
