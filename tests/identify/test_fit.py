from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from robot_bridge.api._fitting import fit_and_score
from robot_bridge.api._identify import FitConfig
from robot_bridge.errors import InputError
from robot_bridge.identify.fit.joint_series import make_tracks
from robot_bridge.identify.fit.kernel import OWN_ACCELERATION
from robot_bridge.identify.fit.pipeline import fit_logs
from robot_bridge.identify.fit.problem import run_candidates
from robot_bridge.identify.fit.remarks import remarks
from robot_bridge.identify.fit.segments import Piece
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.physics.replay import as_logged, replay_logs
from robot_bridge.profile.profile import Estimate, Score, assumed_profile
from robot_bridge.profile.ranges import ranges_for
from robot_bridge.profile.robot_params import random_params, typical_params
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import no_progress

ARM = random_params(typical_params(load_robot("so101")), 3)
BENCH = typical_params(load_robot("pendulum")).changed("damping", 0.7, "scale").changed("delay", 0.012)


def rms_deg(error):
    return np.degrees(np.sqrt(np.mean(np.square(error))))


def test_the_fitters_one_joint_shortcut_agrees_with_coupled_mujoco(simulate_log):
    params = ARM.changed("payload", 0.05).changed("zero_offset", 0)
    log = simulate_log(params, seconds=10)
    (coupled,) = replay_logs([params], [log])
    tracks = make_tracks([Piece(log, 0, 0, np.isfinite(coupled))], [1.0])
    for j, track in enumerate(tracks):
        alone = run_candidates(track.with_acceleration(OWN_ACCELERATION), params, {})[:, 0]
        assert rms_deg(alone - coupled[:, j]) < 0.12, track.joint


def test_a_fit_at_one_gain_and_supply_predicts_another(simulate_log):
    profile = fit_logs([simulate_log(BENCH)]).profile
    other = simulate_log(BENCH.changed("voltage", 9), seed=1, settings=(ServoSettings(p=6, d=0, acceleration=0),))
    fitted, typical = replay_logs(
        [as_logged(u, other) for u in (profile.params(), typical_params(BENCH.robot))], [other] * 2
    )
    assert rms_deg(fitted - other.position) < 0.3 < 3 < rms_deg(typical - other.position)
    assert profile.joints["joint"]["delay"].value == approx(0.012, abs=0.002)


def test_each_logs_unrecorded_acceleration_setting_is_inferred(simulate_log):
    logs = [
        simulate_log(BENCH, 16, seed, f"log{seed}", settings=(ServoSettings(d=0, acceleration=register),))
        for seed, register in enumerate((0, 50, 0))
    ]
    profile = fit_logs([replace(log, settings=BENCH.settings, acceleration_recorded=False) for log in logs]).profile
    assert "0 (no limit) for log0, log2; 50 (8 rad/s²) for log1" in " ".join(profile.provenance.notes)
    assert profile.joints["joint"]["damping"].value == approx(BENCH.value("damping"), rel=0.12)


def test_clamped_goals_spikes_and_gaps_are_found_and_do_not_bend_the_fit(simulate_log):
    log = simulate_log(BENCH, 40)
    position = np.maximum(log.position, -0.8)
    position[[300, 900]] = -np.pi
    paused = log.t + 5 * (log.t > 30)
    fit = fit_logs([replace(log, position=position, t=paused, goal_t=paused)])
    assert {flaw.kind for flaw in fit.flaws} >= {"clamped goal", "spike", "gap"}
    for name in ("stiffness", "damping"):
        assert fit.profile.joints["joint"][name].value == approx(BENCH.value(name), rel=0.12)


def test_a_worn_joint_stands_out_and_an_idle_one_stays_a_prior(simulate_log):
    log = simulate_log(ARM.changed("friction", 3.5, "scale", "shoulder_pan"), 40)
    log.goal[:, 5] = log.position[:, 5] = 0
    profile = fit_logs([log]).profile
    (remark,) = remarks(profile, [log])
    assert remark.startswith("shoulder_pan has") and "friction" in remark
    assert {profile.joints["gripper"][name].source for name in ("stiffness", "damping", "friction")} == {"prior"}
    assert profile.joints["shoulder_lift"]["stiffness"].source == "fitted"

    before = profile.model_copy(deep=True)
    before.joints["elbow_flex"]["stiffness"] = before.joints["elbow_flex"]["stiffness"].times(2)
    assert "elbow_flex has 0.5 times the stiffness that it had" in " ".join(remarks(profile, [log], before))


def test_a_motor_that_tops_out_early_is_not_taken_for_a_heavy_one(simulate_log):
    weak = BENCH.changed("torque_limit", 0.35, "scale")
    log = simulate_log(weak, 20)
    profile = fit_logs([log]).profile
    for name in ("torque_limit", "damping", "armature"):
        assert profile.joints["joint"][name].value == approx(weak.value(name), rel=0.15)
    assert "stops rising at 3" in " ".join(remarks(profile, [log]))


def test_light_loads_leave_the_stall_torque_at_the_published_figure(simulate_log):
    profile = fit_logs([simulate_log(BENCH.changed("stall_torque", 3.4), 20)]).profile
    lifts = profile.joints["joint"]["output_torque"]
    assert (lifts.value, lifts.source) == (2.94, "prior") and lifts.high > 3.4
    assert 0.7 < profile.seen_torque["joint"] < 1.3
    for form, name in (("law", "stall_torque"), ("mjcf", "torque_limit")):
        (entry,) = (entry for entry in ranges_for(profile, form) if entry.parameter == name)
        assert entry.low < 2.94 < entry.high < 4.2 and not entry.measured


def test_heavy_loads_measure_the_stall_torque(simulate_log):
    strong = replace(BENCH.changed("stall_torque", 3.8), bench_load=PendulumLoad(0.05, 5.0))
    lifts = fit_logs([simulate_log(strong, 30)]).profile.joints["joint"]["output_torque"]
    assert lifts.source == "fitted" and 2.94 < lifts.low < 3.8 < lifts.high


@pytest.mark.parametrize(("low", "high", "remarked"), [(0.17, 0.65, False), (0.27, 0.41, True)])
def test_a_remark_on_wear_needs_evidence(simulate_log, low, high, remarked):
    profile = assumed_profile(typical_params(ARM.robot))
    for estimates in profile.joints.values():
        estimates["friction"] = Estimate(value=0.09, low=0.08, high=0.1, source="fitted")
    profile.joints["elbow_flex"]["friction"] = Estimate(value=0.33, low=low, high=high, source="fitted")
    assert ("3.7 times the friction" in " ".join(remarks(profile, [simulate_log(BENCH, 2)]))) == remarked


def test_a_gripper_that_closes_on_something_is_no_reason_to_refuse_a_log(simulate_log):
    log = simulate_log(ARM, 8)
    log.goal[:, 5] = 0.6 + 0.5 * np.sin(log.t)
    log.position[:, 5] = np.maximum(0.6 + 0.5 * np.sin(log.t - 0.1), 1.0)
    assert ("gripper", "clamped goal") in {(flaw.joint, flaw.kind) for flaw in fit_logs([log]).flaws}


def test_a_weight_that_swings_with_torque_off_is_fitted_and_scored(simulate_log):
    free = BENCH.changed("coast_damping", 0.015).changed("friction", 0.02).changed("armature", 0.01)
    logs = [simulate_log(free, 6, seed, f"log{seed}", powered=np.arange(300)[:, None] < 145) for seed in range(6)]
    fitted = fit_and_score(logs, FitConfig(), no_progress)
    (piece,), (predicted,) = fitted.held_out.pieces, fitted.held_out.predictions["law"]
    assert np.ptp(piece.log.position[150:]) > 0.5 and piece.counted[150:].all()
    assert fitted.profile.scores["law"].rms_deg == approx(rms_deg(predicted - piece.log.position))
    assert fitted.profile.scores["law"].rms_deg < 0.3 < fitted.profile.scores["mjcf"].rms_deg < 10
    assert fitted.profile.joints["joint"]["coast_damping"].value == approx(0.015, rel=0.25)


def test_a_limp_arm_that_lies_on_its_table_does_not_bend_the_fit(simulate_log):
    log = simulate_log(ARM, 16)
    log.position[600:] = log.position[600]
    fit = fit_logs([replace(log, powered=np.tile(np.arange(800)[:, None] < 600, 6))])
    assert fit.profile.params().value("friction") == approx(ARM.value("friction"), rel=0.3)


def test_a_poor_fit_and_an_unstated_payload_are_pointed_out(simulate_log):
    profile, logs = assumed_profile(ARM.changed("payload", 0.06)), [simulate_log(ARM, 2, payload=0.06)]
    assert remarks(profile, logs) == ()
    assert "carried 50 g more" in remarks(profile, [replace(logs[0], payload=0.01)])[0]
    scores = dict.fromkeys(("law", "stock"), Score(rms_deg=2, mae_deg=1))
    assert "poorly" in remarks(profile.model_copy(update={"scores": scores}), logs)[0]


def test_hours_of_logs_are_thinned_to_bound_memory(simulate_log, monkeypatch):
    monkeypatch.setattr("robot_bridge.identify.fit.pipeline.MOST_READINGS", 2000)
    profile = fit_logs([simulate_log(BENCH, 10, seed, f"log{seed}") for seed in range(12)]).profile
    assert profile.provenance.seconds_fitted == approx(40, abs=1)
    assert "evenly spaced 40%" in " ".join(profile.provenance.notes)
    assert profile.joints["joint"]["damping"].value == approx(BENCH.value("damping"), rel=0.12)


def test_a_known_payload_sharpens_the_torque_scale(simulate_log):
    def width(payloads):
        logs = [simulate_log(ARM.changed("payload", kg), 20, n, f"log{n}", payload=kg) for n, kg in enumerate(payloads)]
        stiffness = fit_logs(logs).profile.joints["shoulder_lift"]["stiffness"]
        assert stiffness.low < ARM.value("stiffness", "shoulder_lift") < stiffness.high
        return stiffness.high / stiffness.low - 1

    assert width([0.0, 0.3]) < 0.85 * width([0.0, 0.0])


def test_shaking_at_rest_is_reported(simulate_log):
    log = simulate_log(BENCH, 8)
    shaking = replace(log, goal=np.floor(log.t / 2)[:, None], position=0.01 * np.sin(40 * log.t)[:, None])
    assert remarks(assumed_profile(BENCH), [log]) == ()
    assert "shakes by 1.1°" in remarks(assumed_profile(BENCH), [shaking])[0]


@pytest.mark.parametrize(
    ("variant", "voltage", "acceleration", "cause"),
    [("sts3215-7.4v", 7.4, 8, "acceleration limit"), ("sts3215-7.4v", 5, 0, "charge"), ("sts3215-12v", 7.4, 0, "12 V")],
)
def test_a_duck_too_slow_for_its_gait_is_told_why(simulate_log, variant, voltage, acceleration, cause):
    duck, still = load_robot("open-duck"), [simulate_log(BENCH, 2)]
    assert remarks(assumed_profile(typical_params(duck)), still) == ()
    slow = typical_params(duck, variant, voltage).changed("acceleration_limit", acceleration)
    assert cause in remarks(assumed_profile(slow), still)[0]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda log: {"goal": 0 * log.goal, "position": 0 * log.goal}, "too little motion"),
        (lambda log: {"position": 0 * log.goal}, "stands still"),
        (lambda log: {"position": -log.position}, "move differently"),
        (lambda log: {"position": log.position[::-1]}, "does not follow"),
        (lambda log: {"position": np.degrees(log.position)}, "times as far"),
        (lambda log: {"position": log.position + 3.14}, "° away"),
        (lambda log: {"position": log.goal, "goal": log.position}, "swapped"),
        (lambda log: {"position": log.goal}, "copy of the goal"),
        (lambda log: {"t": 1000 * log.t}, "unit of time"),
        (lambda log: {"goal": np.roll(log.position, -1, axis=0)}, "limp and moved by hand"),
        (lambda log: {"goal": np.radians(log.goal)}, "units differ"),
    ],
)
def test_a_log_that_cannot_support_a_fit_is_refused_with_the_reason(simulate_log, spoil, reason):
    log = simulate_log(BENCH, 12)
    with pytest.raises(InputError, match=reason):
        fit_logs([replace(log, **spoil(log))])
