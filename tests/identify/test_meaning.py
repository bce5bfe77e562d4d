from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from robot_bridge.api._fitting import _scored
from robot_bridge.errors import InputError
from robot_bridge.identify.fit.meaning import reconciled
from robot_bridge.identify.fit.pipeline import fit_logs
from robot_bridge.identify.fit.refusals import with_motion
from robot_bridge.logs.load import load_logs
from robot_bridge.logs.log import Log
from robot_bridge.physics.replay import replay_logs
from robot_bridge.profile.robot_params import random_params, typical_params
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.types import no_progress

ROBOT = load_robot("so101")
PAN, LIFT, ELBOW, _, ROLL, _ = np.eye(6)


def teleoperated(supply=12, rate=30, seconds=20):
    params = random_params(typical_params(ROBOT, voltage=supply), 11)
    rng, t = np.random.default_rng(11), np.arange(0, seconds, 1 / rate)
    waves = (0.25 * np.sin(t[:, None] * rng.uniform(0.4, fastest, 6) + rng.uniform(0, 6, 6)) for fastest in (1, 2, 3))
    goal = sum(waves) + np.array([0, -0.2, 0.2, 0.3, 0, 0.7])
    log = Log("cups", "cups", ROBOT, t, t, goal, np.tile(goal[0], (len(t), 1)), ROBOT.settings, nominal_rate=rate)
    return replace(log, position=(replay_logs([params], [log])[0] / RADIANS_PER_COUNT).round() * RADIANS_PER_COUNT)


@pytest.fixture(scope="module")
def sound():
    return teleoperated()


def shifted(log, degrees):
    return replace(log, goal=log.goal + np.radians(degrees), position=log.position + np.radians(degrees))


def test_a_sound_log_is_left_alone(sound):
    assert reconciled([sound])[0] is sound
    assert fit_logs([sound]).profile.remarks == ()


@pytest.mark.parametrize(
    ("scale", "offset", "words"),
    [(1 + 0.1 * PAN + 0.6 * ROLL, 0, "shoulder_pan travels 0.9"), (1, 0.2 * ELBOW, "elbow_flex stays 1")],
)
def test_a_goal_in_another_scale_is_named_and_undone(sound, scale, offset, words):
    (log,) = reconciled([replace(sound, goal=sound.goal * scale + offset)])
    assert words in log.doubts[0].text
    assert np.degrees(log.goal - sound.goal) == approx(0, abs=1.5)


def test_one_odd_log_among_sound_ones_is_found(sound):
    odd = replace(sound, name="odd", goal=sound.goal * (1 + 0.3 * PAN))
    assert [len(log.doubts) for log in reconciled([sound, sound, odd, sound])] == [0, 0, 1, 0]


def test_a_shifted_zero_is_undone_by_gravity_or_by_the_stops(sound):
    (log,) = reconciled([shifted(sound, -90 * LIFT)])
    assert "zero of shoulder_lift is shifted" in log.doubts[0].text
    assert np.degrees(log.position - sound.position) == approx(0, abs=10)
    (log,) = reconciled([shifted(sound, -120 * PAN)])
    assert "shoulder_pan reads" in log.doubts[0].text
    assert np.abs(log.position[:, 0]).max() < ROBOT.limits[0, 1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda angles: angles * (1 - 2 * ELBOW), "elbow_flex is reversed"),
        (lambda angles: angles[:, [1, 0, 2, 3, 4, 5]], "shoulder_pan and shoulder_lift are swapped"),
        (lambda angles: angles + np.pi / 2 * (ELBOW - LIFT), "so101_old_calib"),
    ],
)
def test_another_convention_is_named_and_undone(sound, change, words):
    (log,) = reconciled([replace(sound, goal=change(sound.goal), position=change(sound.position))])
    assert words in log.doubts[0].text
    assert np.array([log.goal, log.position]) == approx(np.array([sound.goal, sound.position]), abs=0.06)


def test_a_convention_that_is_only_suspected_is_settled_by_a_fit(sound):
    swapped = replace(sound, goal=sound.goal[:, [0, 1, 2, 4, 3, 5]], position=sound.position[:, [0, 1, 2, 4, 3, 5]])
    assert not reconciled([swapped])[0].doubts
    assert "wrist_flex and wrist_roll are swapped" in fit_logs([swapped]).profile.remarks[0]


def test_a_smaller_shift_is_named_by_the_fit(sound):
    assert "zero of shoulder_lift" in fit_logs([shifted(sound, 30 * LIFT)]).profile.remarks[0]


@pytest.mark.parametrize("taken", [15, 60])
def test_a_wrong_frame_rate_is_the_suspect_and_the_intervals_allow_for_it(taken):
    log = teleoperated(rate=taken, seconds=600 / taken)
    profile = fit_logs([replace(log, t=log.t * taken / 30, goal_t=log.t * taken / 30, nominal_rate=30)]).profile
    assert any(remark.startswith("The frame rate is suspect") for remark in profile.remarks)
    damping = profile.joints["shoulder_pan"]["damping"]
    assert damping.low < random_params(typical_params(ROBOT), 11).value("damping", "shoulder_pan") < damping.high


def test_weak_servos_on_an_unknown_supply_are_not_written_down_as_12_volt_ones():
    profile = fit_logs([teleoperated(supply=5)]).profile
    assert (profile.variant, profile.supply_voltage, profile.remarks) == ("sts3215-7.4v", 7.4, ())


def test_a_limp_arm_gives_no_profile_even_when_its_goals_are_no_exact_copy(sound):
    noise = np.random.default_rng(0).normal(0, RADIANS_PER_COUNT / 2, sound.goal.shape)
    with pytest.raises(InputError, match="no profile is written"):
        fit_logs([replace(sound, goal=np.r_[sound.position[1:], sound.position[-1:]] + noise)])


def test_real_logs_raise_an_alarm_only_where_they_should(data):
    for name in ("lerobot-dataset", "so101-mixed/validation", "owners-logs/so101-numbered-columns/converted"):
        assert not any(log.doubts for log in reconciled(with_motion(load_logs(data / name))))
    folder = data / "owners-logs/so101-numbered-columns"
    logs = reconciled(load_logs(folder, columns="goal=noise_signal", units="goal=rad,position=deg"))
    assert "shoulder_pan travels 0.9" in logs[0].doubts[0].text and "wrist_roll travels 0.6" in logs[0].doubts[0].text
    converted = load_logs(folder / "converted")[-1]
    assert np.degrees(logs[-1].goal - converted.goal).mean(axis=0)[:5] == approx(0, abs=1)


def test_a_poor_fit_with_no_known_cause_has_wide_intervals(sound):
    short = sound.rows(slice(300))
    stray = np.radians(3) * np.sin(short.t[:, None] * (7 + np.arange(6)))
    fit = fit_logs([replace(short, position=short.position + stray, nominal_rate=None)], variant="sts3215-12v")
    before, after = (one.joints["elbow_flex"]["stiffness"] for one in (fit.profile, _scored(fit, no_progress)[0]))
    assert after.value == before.value and after.high > 1.5 * before.high
