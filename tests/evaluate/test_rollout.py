import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.calibration.model import Calibration, Sweep
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.files import shipped
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.outputs import write_result
from robot_bridge.physics.mjcf_actuators import mjcf_params
from robot_bridge.physics.scene import closed_loop_spec
from robot_bridge.policy.contract import Action, Contract, Term
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.tune.reference_motion import sweeping_motion
from robot_bridge.tune.tracker import TrackingTask

ARM, DUCK = load_robot("so101"), load_robot("open-duck")
GAIT, FORWARD = shipped("sim", "open-duck-gait.onnx"), {"vx": 0.15}
PAN = Contract(
    rate=50,
    observations=[Term(kind="command", names=["pan"])],
    action=Action(mode="absolute", joints=["shoulder_pan"]),
)
OBEDIENT = Policy(PAN, lambda observation: observation)


def test_an_arm_moves_as_it_does_under_run(tmp_path):
    emulator = Emulator.from_url("sim://so101?seed=3")
    task = TrackingTask(emulator.params, (), sweeping_motion(emulator.params))
    policy = load_policy(write_result(tmp_path / "p.onnx", task.onnx(task.start + np.array([1, 0, 1.5, 0, 0, 0]))))
    signals = read_recording(api.run(policy, emulator, duration=3, record=tmp_path / "run.mcap").recording).signals
    trace = rollout(policy, [emulator.params, emulator.params.changed("loop_latency", 0.01, "add")], Episode(3))
    ticks = slice(15, 150)  # At first, friction holds each joint on the side from which `run` brought it.
    for name in ("position", "goal"):
        gaps = getattr(trace, name)[:, ticks] - signals[name][signals["phase"] == Phase.POLICY][ticks]
        same, later = np.sqrt(np.mean(gaps**2, axis=(1, 2)))
        assert same < RADIANS_PER_COUNT < later


def test_a_duck_walks_as_it_does_under_run():
    emulator = Emulator.from_url("sim://open-duck?seed=2")
    ran = api.run(GAIT, emulator, command=FORWARD, duration=5, record=False)
    trace = rollout(load_policy(GAIT), [emulator.params], Episode(5, FORWARD))
    assert metrics.distance(trace)[0] == pytest.approx(ran.distance_m, abs=0.03)


@pytest.mark.parametrize("law", [True, False])
def test_latency_delays_the_motion_by_just_that_long(law):
    unit = typical_params(ARM) if law else mjcf_params(closed_loop_spec(ARM), ARM)
    units = [unit, unit.changed("loop_latency", 0.04, "add"), unit.changed("delay", 0.04, "add")]
    prompt, *late = rollout(OBEDIENT, units, Episode(0.6, {"pan": 0.5}, law=law)).angles[..., 0]
    assert prompt[-1] == pytest.approx(0.5, abs=0.02)
    for angles in late:
        assert angles[2:] == pytest.approx(prompt[:-2], abs=0.01)


def test_a_command_series_and_a_start_pose_are_followed():
    start, series = np.array([-0.3, 0, 0, 0, 0, 0]), np.repeat([[-0.3], [0.3]], 25, axis=0)
    pan = rollout(OBEDIENT, [typical_params(ARM)], Episode(1, command_series=series, start=start)).angles[0, :, 0]
    assert pan[[0, 25, 50]] == pytest.approx([-0.3, -0.3, 0.3], abs=0.02)


def test_noise_follows_the_seed_and_not_the_place_in_the_batch():
    unit = typical_params(ARM).changed("position_noise", 0.02).changed("action_noise", 0.05)
    trace = rollout(OBEDIENT, [unit] * 3, Episode(2), seeds=[7, 8, 7])
    assert np.array_equal(trace.position[0], trace.position[2])
    assert np.std(trace.position[0] - trace.angles[0]) == pytest.approx(0.02, rel=0.15)
    assert np.abs(trace.angles[0] - trace.angles[1]).max() > 0.005


def test_a_target_that_is_not_finite_stops_only_its_own_robot():
    policy = Policy(PAN, lambda observation: observation * [[1], [np.nan]])
    trace = rollout(policy, [typical_params(ARM)] * 2, Episode(0.5, {"pan": 0.3}))
    assert list(trace.faulted_at) == [np.inf, 0]
    assert trace.angles[:, -1, 0] == pytest.approx([0.3, 0], abs=0.02)


def test_a_hard_push_fells_a_duck_and_ends_its_figures_there():
    unit = typical_params(DUCK)
    trace = rollout(load_policy(GAIT), [unit, unit.changed("push", 2.0)], Episode(3, FORWARD))
    assert trace.fell_at[0] == np.inf
    assert 1 < trace.fell_at[1] == trace.stopped_at[1] < 2
    assert list(metrics.gait(trace).walks) == [True, False]


def test_sliding_on_one_foot_is_not_walking():
    trace = rollout(load_policy(GAIT), [typical_params(DUCK)], Episode(3, FORWARD))
    trace.feet[..., 1] *= 0.0042 / metrics.gait(trace).lift[0, 1]
    assert metrics.distance(trace)[0] > 0.1
    assert not metrics.gait(trace).walks[0]


def test_a_duck_that_leans_back_is_set_down_without_toppling():
    unit = typical_params(DUCK)
    for ankle in ("left_ankle", "right_ankle"):
        unit = unit.changed("zero_offset", 0.06, target=ankle)
    contract = Contract(rate=50, observations=[Term(kind="gyro")], action=Action(mode="offset"))
    stand = Policy(contract, lambda observation: np.zeros((1, 14)))
    dropped, set_down = (rollout(stand, [unit], Episode(2, settle=seconds)).fell_at[0] for seconds in (0, 0.5))
    assert dropped < set_down == np.inf


def test_targets_wait_for_an_arm_that_trails_them_as_they_do_under_run(tmp_path):
    emulator = Emulator.from_url("sim://so101?seed=3&supply=5")
    poses = np.array([[0.5, 0.9, -1.3, 0.2, 0, 0], [-0.5, -0.3, 1.0, 0.6, 0, 0]])
    contract = Contract(rate=50, observations=[Term(kind="phase", period=1.23)], action=Action(mode="absolute"))
    policy = Policy(contract, lambda phase: poses[(phase[:, 1] < 0).astype(int)])
    recording = read_recording(api.run(policy, emulator, duration=2, record=tmp_path / "run.mcap").recording)
    sent = recording.signals["goal"][recording.signals["phase"] == Phase.POLICY]
    goals = rollout(policy, [emulator.params], Episode(2, calibration=recording.calibration())).goal[0, : len(sent)]
    assert np.sqrt(np.mean((goals - sent) ** 2)) < 0.1  # It is 0.4 if they do not wait.


def holding(pose, joints=(), units="radians"):
    action = Action(mode="absolute", joints=joints) if joints else Action(mode="absolute")
    contract = Contract(rate=50, observations=[Term(kind="phase", period=1)], action=action, units=units)
    return Policy(contract, lambda phase: np.tile(pose, (len(phase), 1)))


@pytest.mark.parametrize("height", [0.0, 0.06])
def test_the_guard_keeps_an_arm_off_a_table_that_it_touches_when_allowed_to(height):
    down, robots = holding([0, 1.2, 0, 0.3, 0, 0]), [typical_params(ARM)]
    kept, allowed = (
        rollout(down, robots, Episode(1.5, safety=SafetyConfig(table_height=height, allow_table=allow)))
        for allow in (False, True)
    )
    assert kept.guarded_table > 0.5
    assert kept.guarded_self == kept.table_contact == kept.self_contact == kept.start_shift == 0
    assert height < kept.tip[0, -1, 2] < height + 0.05
    assert allowed.table_contact > 0.4
    assert allowed.tip[0, -1, 2] == pytest.approx(height, abs=0.015)


@pytest.mark.parametrize("law", [True, False])
def test_a_joint_that_cannot_follow_is_reported_as_run_would_stop_it(law):
    sound = typical_params(ARM) if law else mjcf_params(closed_loop_spec(ARM), ARM)
    seized = sound.changed("friction", 15, target="wrist_flex")
    trace = rollout(holding([0, 0, 0, -0.8, 0, 0]), [sound, seized], Episode(1, law=law))
    assert list(trace.blocked_joint) == [-1, 3]
    assert list(trace.stopped_at) == [1, pytest.approx(0.35, abs=0.05)]


def test_lerobots_units_and_the_end_margins_follow_the_calibration():
    sweeps = [Sweep(0, 2048 - 600, 2048 + 600), *Calibration.typical(ARM).sweeps[1:]]
    episode = Episode(0.5, calibration=Calibration.from_sweeps(ARM, sweeps, "a short pan"))
    half, full = (
        rollout(holding([value], joints=["shoulder_pan"], units="lerobot_normalised"), [typical_params(ARM)], episode)
        for value in (50, 100)
    )
    assert half.goal[0, -1, 0] == pytest.approx(300 * RADIANS_PER_COUNT)
    assert full.goal[0, -1, 0] == pytest.approx(600 * RADIANS_PER_COUNT - 0.02)


def test_a_jaw_that_meets_something_eases_its_grip():
    stops = np.array([[-np.inf] * 5 + [0.3]])
    episode = Episode(1, start=np.array([0, 0, 0, 0, 0, 0.6]), low_stops=stops)
    trace = rollout(holding([0, 0, 0, 0, 0, -0.1]), [typical_params(ARM)], episode)
    assert trace.position[0, -1, 5] == pytest.approx(0.3, abs=0.02)
    assert trace.duty[0, :, 5].min() < -0.45
    assert trace.duty[0, -1, 5] == pytest.approx(-2 / 12, abs=0.02)
    assert trace.blocked_at == np.inf
