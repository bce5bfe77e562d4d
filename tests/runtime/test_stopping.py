import signal
import sys
from contextlib import suppress

import numpy as np
import pytest
from pytest import approx

from robot_bridge import BridgeError, Contract, Listener, Policy, api
from robot_bridge.bus import registers as reg
from robot_bridge.files import shipped
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase
from robot_bridge.runtime.safety.stops import Stop
from robot_bridge.runtime.session_registers import CREEP_SPEED, SINKING_CAP


def test_an_arm_returns_to_where_it_was_found_limp(trial):
    t = trial("so101?shoulder_pan.angle=0.8&wrist_roll.angle=-1")
    assert t.follow().outcome == "limp"
    t.assert_parked()


def test_an_arm_found_powered_goes_to_its_own_rest_pose(trial):
    t = trial("so101?torque=1&shoulder_pan.angle=0.8&shoulder_lift.angle=-0.5&elbow_flex.angle=0")
    t.found = t.robot.rest
    t.follow()
    t.assert_parked()


def test_a_duck_ends_standing_and_says_how_to_release(trial, caplog):
    t = trial("open-duck")
    assert t.follow().outcome == "holding"
    t.assert_holding()
    assert t.truth.angles == approx(t.robot.stand, abs=0.06)
    assert "robot-bridge release --port sim://open-duck" in caplog.messages[-1]


@pytest.mark.parametrize("target", [[0, 0, np.nan, 0, 0, 0], [np.inf] * 6, [0, 0]])
def test_a_bad_target_parks_the_arm_even_if_the_program_carries_on(trial, target):
    t = trial("so101")
    with t.open() as robot:
        robot.reset()
        for attempt in (target, robot.home):
            with pytest.raises(Stop, match="target"):
                robot.step(attempt)
            t.assert_parked()


@pytest.mark.parametrize(("supply", "joint"), [(12, 0), (12, 1), (5, 0), (5, 2)])
def test_a_joint_blocked_by_14_degrees_is_relieved_and_held(trial, supply, joint):
    t = trial(f"so101?supply={supply}")
    push = np.radians(14) * np.eye(6)[joint]
    session = t.follow(lambda time: push * (time > 0.6), 3.0, fault=f"{joint + 1}.blocked=1")
    assert session.reason == "blocked" and t.robot.joint_names[joint] in session.message
    assert (np.abs(t.duty[t.started :, joint]) > 0.5).sum() * 0.02 < (0.6 if supply == 12 else 0.8)
    t.assert_holding()
    assert abs(t.duty[-1, joint]) < 0.2


def test_a_ducks_blocked_joint_is_relieved_and_held(trial):
    t = trial("open-duck")
    session = t.follow(lambda time: t.robot.home + (time > 0.6) * np.eye(14)[7], 3.0, fault="head_yaw.blocked=1")
    assert session.reason == "blocked"
    t.assert_holding()
    assert abs(t.duty[-1, 7]) < 0.3


def test_an_arm_that_is_blocked_on_its_way_to_rest_holds(trial):
    t = trial("so101")
    session = t.follow(seconds=0.4, fault="elbow_flex.blocked=1")
    assert (session.reason, session.outcome) == ("blocked", "holding")
    t.assert_holding()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("elbow_flex.temperature=67", "overheat"), ("voltage=8", "flat_battery"), ("voltage=16", "overvoltage")],
)
def test_heat_or_a_failing_supply_parks_the_arm(trial, fault, reason):
    t = trial("so101")
    assert t.follow(seconds=3, fault=fault).reason == reason
    t.assert_parked()


@pytest.mark.parametrize(("fault", "reason"), [("left_knee.temperature=67", "overheat"), ("voltage=6", "flat_battery")])
def test_heat_or_a_flat_battery_sits_the_duck_down_then_lets_go(trial, fault, reason):
    t = trial("open-duck")
    assert t.follow(seconds=3, fault=fault).reason == reason
    t.emulator.wait(3)
    assert not any(t.truth.powered) and not t.truth.fell
    assert t.angles[t.powered.all(axis=1)][-1] == approx(t.robot.rest, abs=0.3)
    t.assert_clean()
    t.emulator.inject("left_knee.temperature=30&voltage=7.4&head_pitch.angle=0")
    with pytest.raises(Stop, match="cannot rise by itself"):
        t.follow()


@pytest.mark.parametrize("second_fault", ["gripper.silent=1@1.3", "shoulder_pan.blocked=1@1"])
def test_a_hot_arm_folds_though_its_jaw_or_its_base_fails_too(trial, second_fault):
    t = trial("so101")
    session = t.follow(lambda time: [0.8, 0, 0, 0, 0, 0.5], 3, fault=f"elbow_flex.temperature=67&{second_fault}")
    assert session.reason == "overheat" and not any(t.truth.powered[:5])
    assert t.truth.angles[1:4] == approx(t.found[1:4], abs=0.15)


@pytest.mark.parametrize("by_release", [True, False])
def test_servos_get_their_strength_back_after_a_stop_that_was_cut_short(trial, by_release):
    t = trial("so101")
    for servo in t.emulator.servos:
        servo.preset(reg.TORQUE_LIMIT, SINKING_CAP)
    api.release(t.emulator) if by_release else t.follow(seconds=0.1)
    assert t.registers(reg.TORQUE_LIMIT) == t.registers(reg.MAX_TORQUE_LIMIT)


@pytest.mark.parametrize("allow_table", [False, True])
def test_an_arm_that_an_overheated_shoulder_lets_down_is_not_dragged_along_its_table(trial, allow_table):
    t, heat = trial("so101"), "shoulder_lift.temperature=80@1.5"
    session = t.follow(lambda time: [0, 0.7, -0.7, 0, 0, 0], 3, fault=heat, allow_table=allow_table)
    assert (session.reason, session.outcome) == ("overheat", "limp")
    assert t.truth.angles[2] < 0


@pytest.mark.parametrize(
    ("fault", "rate"), [("wrist_flex.silent=1", 50), ("cut=2", 30), ("wrist_flex.silent=1", 5), ("unplug=1", 50)]
)
def test_stale_readings_hold_the_arm_within_200_ms(trial, fault, rate):
    t = trial("so101")
    session = t.follow(fault=fault, rate=rate)
    assert session.reason == "stale"
    times, counts = t.goals(1)
    assert times[1:][np.diff(counts) != 0].max() < t.fault_time + 0.2
    t.emulator.wait(0.5)
    t.assert_holding()


def test_replies_that_turn_late_are_waited_for_and_the_arm_still_follows(trial):
    t = trial("so101")
    session = t.follow(lambda time: [0.5 * time, 0, 0, 0, 0, 0], fault="late_by=0.012&late=1")
    assert session.reason == "finished"
    assert t.angles[t.ended - 1, 0] == approx(0.75, abs=0.1)
    t.assert_parked()


def test_replies_too_late_to_use_count_as_silence(trial):
    assert trial("so101").follow(fault="late_by=0.06&late=1@0.5-1.2").reason == "stale"


def test_a_servo_that_was_briefly_silent_does_not_leap_to_catch_up(trial):
    t = trial("pendulum")
    assert t.follow(lambda time: [6 * max(time - 0.45, 0)], 0.9, fault="silent=1@0.5-0.6").reason == "finished"
    assert np.abs(np.diff(t.goals(1)[1])).max() <= 2 * 69  # Two ticks' worth: one goal is lost unseen.


def test_a_silent_servo_costs_under_5_ms_and_its_readings_are_marked_lost(trial):
    t = trial("so101")
    session = t.follow(fault="wrist_flex.silent=1", record="run.mcap")
    signals = read_recording(session.recorder.path).signals
    silent = signals["t"] > t.fault_time
    assert np.isnan(signals["position"][silent, 3]).all() and np.isfinite(signals["position"][silent, 4]).all()
    latency = signals["goal_t"] - signals["t"]
    assert latency[silent & (signals["phase"] == Phase.POLICY)].max() - np.median(latency[~silent]) < 0.005


@pytest.mark.parametrize(("fault", "reason"), [("imu=frozen", "imu"), ("imu=silent", "imu"), ("33.silent=1", "stale")])
def test_a_duck_that_cannot_sense_stands(trial, fault, reason):
    t = trial("open-duck")
    assert t.follow(fault=fault).reason == reason
    t.assert_holding()
    assert t.truth.angles == approx(t.robot.stand, abs=0.06)


def test_a_fallen_duck_goes_limp(trial):
    t = trial("open-duck")
    assert t.follow(fault="shove=3").reason == "fallen"
    assert t.truth.fell and not any(t.truth.powered)
    t.assert_clean()


@pytest.mark.parametrize("fault", ["2.brownout=1@0.5", "2.brownout=1@0.507", "2.brownout=1@0.514", "4.power_cycle=1"])
def test_after_a_brown_out_a_servo_neither_jumps_nor_keeps_the_wrong_gains(trial, fault):
    t = trial("so101?settings=factory")
    assert t.follow(fault=fault).reason == "brownout"
    assert t.registers(reg.P_GAIN) == [16] * 6 and t.registers(reg.ACCELERATION) == [254] * 6
    t.assert_holding()


def test_a_brown_out_while_arming_makes_no_jump(trial):
    t = trial("so101?torque=1&r21=32&shoulder_lift.angle=-0.5&elbow_flex.angle=0&elbow_flex.brownout=1@0.7")
    assert t.follow().reason == "brownout"
    t.emulator.wait(0.5)
    t.assert_holding()


def test_a_restart_that_no_reading_shows_is_still_found(trial):
    t = trial("so101")
    assert t.follow(seconds=3, fault="shoulder_pan.r21=32").reason == "brownout"
    assert t.registers(reg.P_GAIN) == [16] * 6


def test_a_ducks_servo_that_is_still_restarting_when_it_is_checked_is_checked_again(trial):
    t = trial("open-duck")
    with t.open() as robot:
        robot.arm()
        for _ in range(3):
            robot.step(robot.home)
        due = robot.session.cycle.ticker.next_deadline - t.emulator.time
        t.emulator.inject(f"head_roll.brownout=1@{due}&head_roll.silent=1@{due}-{due + 0.016}")
        with pytest.raises(Stop, match="head_roll"):
            for _ in range(5):
                robot.step(robot.home)


def test_an_arm_that_was_held_up_by_hand_is_not_let_go_there(trial):
    t, held = trial("so101"), np.array([0, 0.2, -0.6, 0, 0, 0])
    t.emulator.move_by_hand(held)
    t.emulator.watchers.append(hand := lambda e: [e.body.place(joint, angle) for joint, angle in enumerate(held)])
    with t.open() as robot:
        assert robot.arm().position == approx(held, abs=0.15)
        t.emulator.watchers.remove(hand)
    t.found = t.robot.rest
    t.assert_parked()


def test_a_ducks_servo_that_restarts_unseen_is_found_within_a_quarter_of_a_second(trial):
    t = trial("open-duck")
    assert t.follow(seconds=0.5 + 0.25, fault="right_ankle.r21=32").reason == "brownout"
    assert t.registers(reg.P_GAIN)[-1] == 30


def test_a_duck_that_is_stopped_in_full_stride_with_its_head_turned_stays_up(trial, walker):
    command = {"vx": 0.15, "vy": 0.2, "wz": -1.0, "head_pitch": -0.4, "head_yaw": 1.4}
    for duration in 1.2, 1.3, 1.4, 1.5, 1.6:  # All round a step.
        t = trial("open-duck")
        api.run(walker, t.emulator, command=command, duration=duration, record=False)
        t.emulator.wait(1.5)
        assert not t.truth.fell


@pytest.mark.parametrize(
    ("port", "reason", "cause", "motors_on"),
    [
        ("so101?gripper.silent=1@4&voltage=16@4", "stale", "16", 1),
        ("so101?wrist_roll.silent=1@4&elbow_flex.temperature=69@4.05", "stale", "°C", 6),
        ("open-duck?imu=frozen@3&voltage=16@3", "imu", "16", 0),
        ("open-duck?imu=frozen@3&left_knee.temperature=68@3", "imu", "°C", 0),
    ],
)
def test_heat_or_a_bad_supply_during_a_hold_is_told_and_answered(trial, policy, caplog, port, reason, cause, motors_on):
    t = trial(port)
    result = api.run(policy(len(t.robot.joints)), t.emulator, duration=5, record=False)
    assert (result.stop_reason, sum(t.truth.powered)) == (reason, motors_on) and not t.truth.fell
    assert any(line.startswith("While stopping") and cause in line for line in caplog.messages)


def test_a_policy_that_exits_is_a_fault(trial):
    t = trial("so101")
    contract = Contract(rate=50, observations=[{"kind": "joint_position"}], action={"mode": "offset"})
    policy = Policy(contract, lambda seen: sys.exit("crashed") if t.emulator.time > 4 else 0 * seen)
    result = api.run(policy, t.emulator, duration=5, record=False)
    assert (result.stop_reason, result.robot_state, result.exit_status) == ("policy_fault", "limp", 3)
    assert "crashed" in result.message


def test_a_listener_that_exits_is_a_fault(trial, policy):
    t, listener = trial("so101"), Listener()
    listener.on_tick = lambda state, target: state.t > 4 and sys.exit()
    result = api.run(policy(), t.emulator, duration=5, listener=listener)
    assert result.stop_reason == read_recording(result.recording).stop_reason == "policy_fault"
    assert result.robot_state == "limp"


@pytest.mark.parametrize("joint", ["left_ankle", "right_ankle", "left_knee", "right_knee"])
def test_a_duck_that_stands_still_is_not_tipped_over_by_its_stop_when_a_leg_has_jammed(trial, joint):
    t = trial("open-duck?seed=1")
    t.follow(lambda time: t.robot.home, seconds=1, fault=f"{joint}.blocked=1")
    t.emulator.wait(2)
    assert not t.truth.fell


def test_a_heavy_duck_on_5_volts_is_not_left_with_a_knee_about_to_trip(trial):
    t, gait = trial("open-duck?seed=43&mass=1.1&supply=5"), shipped("sim", "open-duck-gait.onnx")
    for duration in 1.47, 1.0:
        result = api.run(gait, t.emulator, command={"vx": 0.15}, duration=duration, record=False)
        assert (result.stop_reason, result.fell) == ("finished", False)
        t.emulator.wait(1)


def test_a_duck_that_topples_slowly_after_its_stop_is_seen_to_fall(trial):
    t = trial("open-duck")
    session = t.follow(lambda time: t.robot.home, seconds=1, fault="shove=1@2.4")
    t.emulator.wait(2)
    assert t.truth.fell and session.outcome == "limp"


@pytest.mark.parametrize("mend", ["release", "run"])
def test_servos_do_not_go_on_creeping_after_an_arming_that_was_cut_short(trial, policy, mend):
    t = trial("so101?seed=1&cut=2@0.35-3")
    with suppress(BridgeError):
        api.run(policy(), t.emulator, duration=0.1, record=False)
    assert CREEP_SPEED in t.registers(reg.GOAL_VELOCITY)
    t.emulator.wait(3)
    api.release(t.emulator) if mend == "release" else api.run(policy(), t.emulator, duration=0.1, record=False)
    assert CREEP_SPEED not in t.registers(reg.GOAL_VELOCITY) and not any(t.truth.powered)


def test_a_third_ctrl_c_also_holds_an_arm_that_parks_because_of_heat(trial, policy):
    t, presses = trial("so101?gripper.temperature=68@3"), [3.6, 3.7, 3.8]

    def press(emulator):
        if presses and emulator.time > presses[0]:
            del presses[0]
            signal.raise_signal(signal.SIGINT)

    t.emulator.watchers.append(press)
    result = api.run(policy(), t.emulator, duration=5, record=False)
    assert (result.stop_reason, result.robot_state) == ("overheat", "holding")
