import math

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.frames.frame import Frame
from robot_bridge.policy.builtin import built_in
from robot_bridge.policy.commands import Commands, parse_commands
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.terms import register_term
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.state import State

ARM, DUCK = load_robot("so101"), load_robot("open-duck")
POSE = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])


def controller(terms=({"kind": "tick"},), action=None, output=None, robot=ARM, spans=None, **parts):
    contract = Contract(rate=50, observations=terms, action=action or {"mode": "absolute"}, **parts)
    output = np.zeros(len(robot.joints)) if output is None else output
    return Controller(Policy(contract, output if callable(output) else lambda obs: output), robot, spans=spans)


def arm_state(position=POSE):
    return State(0.0, position, -2 * position)


def duck_state(rng, *batch):
    return State(0.0, *(rng.normal(0, 0.3, (*batch, width)) for width in (14, 14, 3, 3, 3, 2)))


def observed(running, state=None):
    running.step(state or arm_state())
    return running.observation


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ({"kind": "joint_position"}, POSE),
        ({"kind": "joint_position", "joints": ["Jaw", "elbow_flex"], "relative": True}, [0.6, -0.7]),
        ({"kind": "joint_speed", "joints": [1], "scale": 0.5}, [-0.2]),
        ({"kind": "joint_position", "offset": -0.3, "clip": [-0.1, 0.2], "scale": 10}, [-1, -1, 0, 1, 2, 2]),
        ({"kind": "joint_position", "joints": [0, 1], "scale": [1, -1], "clip": [0.15, None]}, [0.15, -0.2]),
        ({"kind": "Last_Target "}, [0, 0, 1, 0, 0, 0]),
        ({"kind": "past_action"}, np.zeros(6)),
        ({"kind": "phase", "period": 1, "shift": 0.25, "sine_first": True}, [1, 0]),
        ({"kind": "constant", "offset": [3, 4]}, [3, 4]),
        ({"kind": "command", "names": ["speed"]}, [0]),
    ],
)
def test_term_is_offset_then_clipped_then_scaled(term, expected):
    assert_allclose(observed(controller([term], default_pose={"elbow_flex": 1.0})), expected, atol=1e-6)


@pytest.mark.parametrize("sensor", ["gyro", "accelerometer", "gravity", "contacts"])
def test_sensor_is_observed_on_a_duck_and_refused_on_an_arm(sensor):
    state = duck_state(np.random.default_rng(0))
    assert_allclose(observed(controller([{"kind": sensor}], robot=DUCK), state), getattr(state, sensor), atol=1e-6)
    with pytest.raises(InputError, match=rf"(?s)expected +found.*wrong +{sensor}.*has no"):
        controller([{"kind": sensor}])


def test_a_phase_that_names_commands_is_zero_until_one_of_them_is_given():
    running = controller([{"kind": "phase", "period": 0.08, "names": ["vx", "wz"]}])
    assert_allclose(observed(running), [0, 0])
    running.commands.set({"wz": -0.1})
    assert_allclose(observed(running), [0, 1], atol=1e-6)


def test_missing_sensor_reading_is_an_error():
    with pytest.raises(InputError, match="needs gyro"):
        controller([{"kind": "gyro"}], robot=DUCK).step(State(0.0, DUCK.home, DUCK.home))


def test_tip_pose_is_mujocos():
    model = mujoco.MjModel.from_xml_path(str(ARM.mjcf))
    data, quaternion = mujoco.MjData(model), np.zeros(4)
    running = controller([{"kind": "tip_position"}, {"kind": "tip_pose", "quaternion": "xyzw"}])
    for pose in np.random.default_rng(0).uniform(*ARM.limits.T, (30, 6)):
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        tip = data.site(ARM.tip_site)
        mujoco.mju_mat2Quat(quaternion, tip.xmat)
        expected = [*tip.xpos, *tip.xpos, *np.roll(quaternion, -1) * np.sign(quaternion[0])]
        assert_allclose(observed(running, arm_state(pose)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "layout", "expected"),
    [
        ({}, "by_term", [5, 6, 7, 50, 60, 70]),
        ({"order": "newest_first"}, "by_term", [7, 6, 5, 70, 60, 50]),
        ({"delay": 2}, "by_term", [3, 4, 5, 30, 40, 50]),
        ({}, "by_frame", [5, 50, 6, 60, 7, 70]),
    ],
)
def test_history_starts_filled_with_the_first_frame_and_keeps_its_order(options, layout, expected):
    terms = [{"kind": "tick", "offset": 1, "scale": scale, "history": 3, **options} for scale in (1, 10)]
    running = controller(terms, history_layout=layout)
    for _ in range(2):
        assert sorted(observed(running)) == [1, 1, 1, 10, 10, 10]
        assert [observed(running) for _ in range(6)][-1].tolist() == expected
        running.reset()


def test_outside_value_must_be_given_and_survives_zeroing():
    running = controller([{"kind": "external", "names": ["goal_x", "goal_y"]}, {"kind": "command", "names": ["vx"]}])
    with pytest.raises(InputError, match="goal_x, goal_y"):
        running.step(arm_state())
    running.commands.set(parse_commands(["goal=0.25,0.5,VX=1"]))
    assert observed(running).tolist() == [0.25, 0.5, 1]
    running.commands.zero()
    assert observed(running).tolist() == [0.25, 0.5, 0]


def test_commands_stay_in_their_trained_range_and_bad_ones_change_nothing():
    commands = Commands(built_in("open-duck-walk"), robots=2)
    (note,) = commands.set({"vx": 5, "yaw_rate": [0.5, -0.5]})
    assert "0.15" in note
    for bad in ({"vy": 0.1, "fly": 1}, {"vy": math.nan}, {"vy": [1, 2, 3]}, {"head": 1}):
        with pytest.raises(InputError):
            commands.set(bad)
    assert commands.values[:, :3].tolist() == [[0.15, 0, 0.5], [0.15, 0, -0.5]]


@pytest.mark.parametrize("text", ["vx", "0.1", "vx=", "vx=fast", "vx=0.1,,"])
def test_unreadable_command_is_refused(text):
    with pytest.raises(InputError, match=r"like vx=0\.15"):
        parse_commands([text])


def test_user_term_works_like_a_built_in_one():
    terms = [{"kind": "elbow_bend", "scale": 2, "history": 2}]
    register_term("elbow_bend", lambda tick: np.sin(tick.state.position[..., 2:3]), width=1)
    assert_allclose(observed(controller(terms)), [2 * math.sin(0.3)] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("action", "first", "second"),
    [
        ({"mode": "absolute", "scale": 0.1, "offset": 0.05}, 0.25, 0.25),
        ({"mode": "offset", "scale": 0.1}, 0.7, 0.7),
        ({"mode": "offset", "scale": 0.1, "clip": [-1, 1]}, 0.6, 0.6),
        ({"mode": "absolute", "target_clip": [[0, 0.3]]}, 0.3, 0.3),
        ({"mode": "incremental", "scale": 0.1}, 0.7, 0.9),
        ({"mode": "relative", "scale": 0.1}, 0.5, 0.5),
        ({"mode": "absolute", "speed_limit": 5}, 0.6, 0.7),
        ({"mode": "absolute", "scale": 0.05, "smoothing": 0.5}, 0.3, 0.2),
        ({"mode": "absolute", "binary": {"Elbow": [0, 1.2]}}, 1.2, 1.2),
        ({"mode": "absolute"}, 1.69, 1.69),
    ],
)
def test_action_moves_only_its_joints(action, first, second):
    running = controller(action={"joints": ["elbow_flex"], **action}, output=np.array([2.0]), default_pose=[0.5] * 6)
    for expected in (first, second):
        assert_allclose(running.step(arm_state()), [0.5, 0.5, expected, 0.5, 0.5, 0.5])


def test_joint_order_of_the_contract_applies_to_observations_and_actions():
    running = controller([{"kind": "joint_position"}], output=lambda obs: obs, joints=ARM.joint_names[::-1])
    assert_allclose(running.step(arm_state()), POSE, atol=1e-6)
    assert_allclose(running.observation, POSE[::-1], atol=1e-6)


@pytest.mark.parametrize(
    ("parts", "pan", "gripper"),
    [
        ({"units": "lerobot_degrees"}, math.degrees(0.1) * 4096 / 4095, 40),
        ({"units": "lerobot_normalised"}, 10, 40),
        ({"units": "lerobot_normalised", "gripper_span": [0, 1]}, 10, 60),
    ],
)
def test_lerobot_units_follow_the_calibration_both_ways(parts, pan, gripper):
    spans = np.array([[-1, 1]] * 5 + [[-0.2, 1.8]])
    running = controller([{"kind": "joint_position"}], output=lambda obs: obs, spans=spans, **parts)
    assert_allclose(running.step(arm_state()), POSE, atol=1e-6)
    assert_allclose(running.observation[[0, 5]], [pan, gripper], rtol=1e-6)


def test_incremental_target_does_not_wind_up_past_a_limit_or_what_was_sent():
    steps = iter([1, 1, 1, -0.5, 0.1])
    running = controller(action={"mode": "incremental", "joints": [2]}, output=lambda obs: next(steps))
    assert [running.step(arm_state())[2] for _ in range(4)][-1] == pytest.approx(1.19)
    running.sent(np.zeros(6))
    assert running.step(arm_state())[2] == pytest.approx(0.1)


def test_chunk_is_played_tick_by_tick_and_then_asked_for_again():
    action = {"mode": "absolute", "joints": [0], "chunk": 3, "execute": 2}
    running = controller(action=action, output=lambda tick: 0.1 * tick + np.array([0, 0.01, 0.02]))
    assert_allclose([running.step(arm_state())[0] for _ in range(4)], [0, 0.01, 0.2, 0.21], atol=1e-6)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_no_clip_hides_a_broken_action(value):
    action = {"mode": "offset", "clip": [-1, 1], "speed_limit": 1, "binary": {"gripper": [0, 1]}}
    assert np.isnan(controller(action=action, output=np.full(6, value)).step(arm_state())).all()


def test_settings_change_only_the_registers_that_the_contract_states():
    settings = controller(settings={"*": {"acceleration": 0}, "Jaw": {"p": 8}}).settings
    assert [(one.p, one.acceleration, one.duty_cap) for one in settings[-2:]] == [(16, 0, 1000), (8, 0, 500)]


def test_duck_observation_is_laid_out_as_in_training():
    rng = np.random.default_rng(0)
    actions = rng.uniform(-1, 1, (8, 14))
    outputs = iter(actions)
    running = Controller(Policy(built_in("open-duck-walk"), lambda obs: next(outputs)), DUCK)
    running.commands.set({"vx": 0.1, "head_roll": 0.2})
    turn = np.zeros(14)  # Of the head, which the policy does not see.
    past, target = [np.zeros(14)] * 4, DUCK.home
    for tick, action in enumerate(actions):
        state, angle = duck_state(rng), 2 * math.pi * tick / 27
        expected = [state.gyro, state.accelerometer, [0.1, 0, 0, 0, 0, 0, 0.2], state.position - turn - DUCK.home]
        expected += [0.05 * state.speed, *past[1:4], target, state.contacts]
        expected.append([math.cos(angle), math.sin(angle)] if tick else [0, 0])
        target = np.clip(DUCK.home + 0.25 * action, target - 0.1048, target + 0.1048)
        turn[8] = min(turn[8] + 0.04, 0.2)
        assert_allclose(running.step(state), (target + turn).clip(*DUCK.limits.T), atol=1e-9)
        assert_allclose(running.observation, np.concatenate(expected), atol=1e-6)
        past.insert(0, action)


def test_batch_acts_as_its_robots_do_alone():
    rng = np.random.default_rng(1)
    weights = rng.normal(0, 0.1, (101, 14))
    policy = Policy(built_in("open-duck-walk"), lambda obs: np.tanh(obs @ weights))
    batch, alone = Controller(policy, DUCK, robots=3), Controller(policy, DUCK)
    for _ in range(6):
        states = duck_state(rng, 3)
        last = State(0.0, *(getattr(states, field)[2] for field in State.__slots__[1:7]))
        assert_allclose(batch.step(states)[2], alone.step(last), atol=1e-6)


def test_observing_and_acting_apart_needs_no_network_and_equals_a_step():
    rng = np.random.default_rng(2)
    weights, contract = rng.normal(0, 0.1, (101, 14)), built_in("open-duck-walk")
    joined, apart = Controller(Policy(contract, lambda obs: obs @ weights), DUCK, 2), Controller(contract, DUCK, 2)
    for _ in range(6):
        state = duck_state(rng, 2)
        apart.observe(duck_state(rng, 2))  # Replaced by the next call.
        assert_allclose(apart.act(apart.observe(state) @ weights, state), joined.step(state))
    with pytest.raises(InputError, match="no network"):
        apart.step(state)
    with pytest.raises(InputError, match=r"shape \(2, 14\)"):
        apart.act(np.zeros((14, 2)), state)


@pytest.mark.parametrize("which", [[1], [False, True, False]])
def test_one_robot_of_a_batch_starts_anew_while_the_others_go_on(which):
    rng = np.random.default_rng(3)
    weights = rng.normal(0, 0.1, (101, 14))
    policy = Policy(built_in("open-duck-walk"), lambda obs: obs @ weights)
    batch, undisturbed, new = (Controller(policy, DUCK, 3) for _ in range(3))
    for tick in range(12):
        state = duck_state(rng, 3)
        batch.reset(which if tick == 5 else [])
        expected = undisturbed.step(state)
        if tick >= 5:
            expected[1] = new.step(state)[1]
        assert_allclose(batch.step(state), expected, atol=1e-6)


@pytest.mark.parametrize(("units", "lerobots"), [("lerobot_degrees", "degrees"), ("lerobot_normalised", "percent")])
def test_lerobot_units_mean_the_same_counts_after_the_zeros_are_corrected(units, lerobots):
    swept, counts = Calibration.typical(ARM), np.array([1900, 2200, 1700, 2500, 2100, 1800])
    expected = swept.to_lerobot(swept.to_radians(counts), lerobots)
    for calibration in (swept, swept.corrected(np.radians([0, 5, -7, 3, 0, 0]), np.zeros(6))):
        running = controller([{"kind": "joint_position"}], output=expected, spans=calibration.travel, units=units)
        targets = running.step(arm_state(calibration.to_radians(counts)))
        assert_allclose(running.observation, expected, rtol=1e-6)
        assert calibration.to_counts(targets).tolist() == counts.tolist()


def test_users_sensor_is_observed_and_a_missing_or_misshapen_reading_is_named():
    register_term("squeeze", lambda tick: tick.state.extra["force"][..., :1] ** 2, width=1, needs=["force"])
    terms = [{"kind": "sensor", "sensor": "force", "width": 2, "scale": 0.5}, {"kind": "squeeze"}]
    assert observed(controller(terms), State(0.0, POSE, POSE, extra={"force": np.array([2, 4])})).tolist() == [1, 2, 4]
    for extra, message in (({}, "needs the sensor force"), ({"force": np.zeros(3)}, r"force gave the shape \(3,\)")):
        with pytest.raises(InputError, match=message):
            controller(terms).step(State(0.0, POSE, POSE, extra=extra))


@pytest.mark.parametrize("mode", ["absolute", "offset", "incremental", "relative"])
def test_policy_in_another_frame_does_what_it_did_there(mode):
    rng = np.random.default_rng(4)
    frame = Frame(directions={"shoulder_pan": -1, "gripper": -1}, zeros={"elbow_flex": -0.5, "gripper": 0.9})
    terms = [{"kind": "joint_position"}, {"kind": "joint_speed"}, {"kind": "last_target", "relative": True}]
    action = {"mode": mode, "scale": 0.1, "offset": 0.02, "target_clip": [-0.05, 0.1], "binary": {"Jaw": [0.1, 0.7]}}
    weights, names = rng.normal(0, 1, (18, 6)), ARM.joint_names
    there, here = (
        controller(terms, action, lambda obs: obs @ weights, default_pose=POSE, frame=one) for one in (None, frame)
    )
    for angles in rng.uniform(0, 0.5, (5, 6)):
        expected = frame.to_ours(there.step(State(0.0, angles, angles)), names)
        assert_allclose(
            here.step(State(0.0, frame.to_ours(angles, names), frame.signs(names) * angles)), expected, 1e-5
        )


@pytest.mark.parametrize("frame", ["so102", {"zeros": {"Elbow": 1}}])
def test_frame_that_would_be_ignored_is_refused(frame):
    with pytest.raises(InputError, match=r"wrong +frame"):
        controller(frame=frame)


def test_whole_observation_is_clipped_and_then_normalised():
    normalisation = {"mean": 0.2, "std": [0.1, 1, 1, 1, 1, 0.01], "clip": [-5, 5]}
    running = controller([{"kind": "joint_position"}], observation_clip=[0, 0.4], normalisation=normalisation)
    assert_allclose(observed(running), [-1, 0, 0.1, 0.2, 0.2, 5], atol=1e-6)


def test_a_commanded_joint_follows_its_command_without_the_network():
    action = {"mode": "offset", "joints": ["shoulder_pan"], "commanded": ["wrist_roll"]}
    terms = [{"kind": "command", "names": ["wrist_roll"]}]
    running = controller(terms, action, output=np.array([0.2]), default_pose={"wrist_roll": 0.5})
    running.commands.set({"wrist_roll": -0.2})
    assert_allclose(running.step(arm_state()), [0.2, 0, 0, 0, 0.3, 0])
    with pytest.raises(InputError, match="commanded joints"):
        controller(terms, action | {"joints": ["wrist_roll"], "mode": "incremental"})
    with pytest.raises(ValueError, match="needs a command"):
        controller(action=action)


def test_the_goal_error_is_the_goal_less_the_tip():
    terms = [{"kind": "external", "names": ["goal_x", "goal_y", "goal_z"]}, {"kind": "tip_position"}]
    running = controller([*terms, {"kind": "goal_error"}])
    running.commands.set({"goal": [0.2, -0.1, 0.3]})
    goal, tip, error = observed(running).reshape(3, 3)
    assert_allclose(error, goal - tip, atol=1e-6)


def test_an_object_sensor_supplies_the_objects_place_in_the_policys_frame():
    terms = [{"kind": "external", "names": ["object_x", "object_y", "object_z"]}]
    running = controller(terms, frame=Frame(base_position=(0.1, 0, 0), base_quaternion=(0, 0, 0, 1)))
    running.expect_sensors(["object_position"])
    running.commands.require()
    state = State(0.0, POSE, POSE, extra={"object_position": np.array([0.3, 0.05, 0.02])})
    assert_allclose(observed(running, state), [-0.2, -0.05, 0.02], atol=1e-6)
