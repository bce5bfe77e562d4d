import json

import numpy as np
import pytest
from pytest import approx

from robot_bridge import api
from robot_bridge.logs.reader import read_recording
from robot_bridge.logs.recording import Phase
from robot_bridge.policy.builtin import built_in
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.profile import assumed_profile
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT

ARM = "--port", "sim://so101"


def test_run_follows_its_command_and_records_by_default(cli, policy):
    result = cli("run", policy(), *ARM, "--command", "vx=0.4", "--duration", 1, "--json").json
    assert (result["ticks"], result["late_ticks"], result["stop_reason"]) == (50, 0, "finished")
    assert result["joints"]["shoulder_pan"]["position"] == approx(0.4, abs=0.02)
    recording = read_recording(result["recording"])
    phases = recording.signals["phase"]
    assert list(dict.fromkeys(phases)) == [Phase.EASING, Phase.POLICY, Phase.PARKING]
    assert (phases == Phase.POLICY).sum() == 50 and recording.signals["command"][0, 0] == 0.4
    assert cli("run", policy(), *ARM, "--duration", 0.1, "--json").json["recording"] != result["recording"]


def test_a_safety_stop_has_its_reason_and_exit_status(cli, policy):
    result = cli("run", policy(bias=np.nan), *ARM, "--json", status=3)
    assert (result.json["stop_reason"], result.json["robot_state"]) == ("policy_fault", "limp")
    assert "NaN" in result.stderr
    refused = cli("run", policy(), "--port", "sim://so101?scenario=wrong-supply", "--json", status=3).json
    assert (refused["stop_reason"], refused["robot_state"], refused["recording"]) == ("overvoltage", "untouched", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--duration", -1), "duration cannot be"),
        (("--duration", "nan"), "duration cannot be"),
        (("--max-speed", 0), "max speed cannot be"),
        (("--payload", -1), "payload cannot be"),
        (("--command", "jump=1"), "no command 'jump'"),
        (("--keyboard",), "needs a terminal"),
        (("--compare",), "--profile"),
        (("--compare", "--profile", "missing.json"), "missing.json"),
        (("--record", "policy.onnx"), "already exists"),
    ],
)
def test_bad_options_are_named(cli, policy, tmp_path, options, message):
    assert message in cli("run", policy(), *ARM, *options, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["policy.onnx"]


def test_a_policy_of_the_wrong_shape_gets_no_torque(trial, policy):
    t = trial("so101")
    with pytest.raises(Exception, match="expected") as refusal:
        api.run(policy(joints=5), t.emulator)
    assert refusal.value.exit_status == 2 and not t.emulator.audit.events


def test_a_dry_run_infers_but_writes_nothing(trial, policy):
    t = trial("so101?scenario=wrong-supply")
    result = api.run(policy(), t.emulator, command={"vx": 0.4}, duration=1, dry_run=True)
    assert (result.ticks, result.robot_state) == (50, "untouched")
    assert result.joints["shoulder_pan"].target == approx(0.4) and not t.emulator.audit.events


def test_a_callback_steers_and_sees_the_state(policy):
    def swing(time, state):
        return {"vx": 0.5 if time < 0.5 else -state.position[0] - 0.6}

    result = api.run(policy(), "sim://so101", steer=swing, duration=2, record=False)
    assert result.joints["shoulder_pan"].position == approx(-0.3, abs=0.15) and result.recording is None


def test_a_slow_policy_ticks_at_its_own_rate(policy):
    result = api.run(policy(rate=10), "sim://so101", duration=1)
    assert result.ticks == 10
    assert np.diff(read_recording(result.recording).signals["t"]) == approx(0.1)


@pytest.mark.parametrize(("scenario", "warning"), [("wrong-servos", "12 V type"), ("slow-supply", "weaker and slower")])
def test_servos_or_a_supply_that_the_policy_was_not_trained_for_are_flagged(policy, scenario, warning):
    result = api.run(policy(14, supply_voltage=7.4), f"sim://open-duck?scenario={scenario}", duration=0.1)
    assert warning in result.warnings[0]


def test_run_can_compare_afterwards(cli, policy, tmp_path):
    (tmp_path / "profile.json").write_text(assumed_profile(typical_params(load_robot("pendulum"))).model_dump_json())
    options = "--command", "vx=0.5", "--duration", 2, "--compare", "--profile", "profile.json", "--json"
    assert cli("run", policy(1), "--port", "sim://pendulum", *options).json["comparison"]["verdict"] == "inside"


@pytest.mark.parametrize("name", ["BEST_WALK_ONNX", "BEST_WALK_ONNX_2"])
@pytest.mark.parametrize("url", ["", "?settings=factory&offsets=1&imu_upside_down=1&supply=8.4&loss=0.05"])
def test_the_ducks_own_policies_walk_with_no_contract(cli, data, name, url):
    options = "--port", f"sim://open-duck{url}", "--command", "vx=0.15", "--duration", 5, "--json"
    result = cli("run", data / "policies" / f"{name}.onnx", *options)
    assert result.json["distance_m"] > 0.45 and not result.json["fell"] and not result.json["warnings"]
    assert "open-duck-walk" in result.stderr


@pytest.mark.parametrize(("command", "measure", "least"), [("vy", "lateral_m", 0.15), ("wz", "turned_rad", 1.5)])
def test_the_duck_turns_and_side_steps(walker, command, measure, least):
    result = api.run(walker, "sim://open-duck", command={command: -1}, duration=3, record=False)
    assert getattr(result, measure) < -least and not result.fell


def test_the_owners_gait_rate_is_used(walker, tmp_path):
    offsets = dict.fromkeys(load_robot("open-duck").joint_names, 0.0)
    config = tmp_path / "duck_config.json"
    config.write_text(json.dumps({"joints_offsets": offsets, "phase_frequency_factor_offset": 0.08}))
    result = api.run(walker, "sim://open-duck", calibration=config, duration=0.1)
    assert read_recording(result.recording).header.contract["observations"][-1]["period"] == approx(0.5)


def test_the_observation_is_mujocos_state_to_sensor_resolution(trial):
    t, seen = trial("open-duck?offsets=1&imu_upside_down=1&backlash=0"), []
    body, home = t.emulator.body, t.robot.home
    read, at_read = t.emulator.i2c.read_i2c_block_data, {}

    def noting_read(*arguments):
        at_read.update({name: values.copy() for name, values in body.signals().items()})
        return read(*arguments)

    def network(observation):
        seen.append((observation[0].copy(), dict(at_read), body.angles, body.speeds))
        return 0.2 * np.sin(len(seen) / 3 + np.arange(14))[None]

    t.emulator.i2c.read_i2c_block_data = noting_read
    api.run(Policy(built_in("open-duck-walk"), network), t.emulator, command={"vx": 0.1}, duration=1, record=False)
    assert len(seen) == 50
    for tick, (observation, signals, angles, speeds) in enumerate(seen[1:], 1):
        assert observation[0:3] == approx(signals["gyro"], abs=np.radians(1 / 16))
        assert observation[3:6] == approx(signals["accelerometer"], abs=0.0101)
        assert observation[6:13] == approx([0.1, 0, 0, 0, 0, 0, 0])
        # The bus takes 2.6 ms to read all the joints.
        assert np.all(np.abs(observation[13:27] + home - angles) <= RADIANS_PER_COUNT + 0.004 * np.abs(speeds))
        assert list(observation[97:99]) == list(signals["contacts"] > 0)
        assert observation[99:] == approx([np.cos(2 * np.pi * tick / 27), np.sin(2 * np.pi * tick / 27)], abs=1e-6)
    sensed_speed = np.array([row[0][27:41] for row in seen]) / 0.05
    true_angles = np.array([row[2] for row in seen])
    blocks = np.diff(true_angles, axis=0) / 0.02  # The servo reports its last whole 20 ms block.
    lowest, highest = np.minimum(blocks[1:], blocks[:-1]), np.maximum(blocks[1:], blocks[:-1])
    assert np.abs(sensed_speed[2:] - sensed_speed[2:].clip(lowest, highest)).mean() < 50 * RADIANS_PER_COUNT / 2


def test_a_dry_run_reads_a_joint_that_is_over_half_a_turn_from_its_target(trial, policy):
    t = trial("so101")
    result = api.run(policy(bias=1.7), t.emulator, dry_run=True, duration=1, record=False)
    assert result.joints["shoulder_lift"].position == approx(t.found[1], abs=0.1)


@pytest.mark.parametrize("head", [{"head_yaw": 1.0, "head_pitch": -0.4}, {"head_yaw": -1.0, "neck_pitch": 1.0}])
def test_the_head_follows_its_commands_while_a_published_policy_walks(walker, head):
    result = api.run(walker, "sim://open-duck", command={"vx": 0.15} | head, duration=3, record=False)
    assert result.distance_m > 0.25 and not result.fell
    for joint in ("head_yaw", "head_pitch"):
        assert abs(result.joints[joint].position - head.get(joint, 0)) < 0.2
