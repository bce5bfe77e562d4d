import json

import mujoco
import numpy as np
import pytest
import yaml
from onnx import helper

from robot_bridge.errors import InputError
from robot_bridge.frames.known import KNOWN_FRAMES
from robot_bridge.policy.contract import Goal
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.goal import goal_point
from robot_bridge.policy.loading import load_policy
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.state import State

ARM, DUCK = load_robot("so101"), load_robot("open-duck")
OURS = {"rate": 30, "observations": [{"kind": "joint_position"}], "action": {"mode": "absolute"}}
OLD_NAMES = [joint.aliases[0] for joint in ARM.joints]
MJLAB = {
    "joint_names": ",".join(DUCK.joint_names),
    "default_joint_pos": ",".join(f"{angle:.3f}" for angle in DUCK.home),
    "command_names": "twist",
    "observation_names": "base_ang_vel,joint_pos,actions,command",
    "observation_terms_scale": "0.100;0.200;0.300,1.000,1.000,1.000",
    "observation_terms_clip": "-5.000;inf,-inf;inf,-inf;inf,-inf;inf",
    "observation_terms_history_length": "2.000,0.000,0.000,0.000",
    "action_scale": "0.25",
}
DEPLOY = """
joint_ids_map: [5, 4, 3, 2, 1, 0]
step_dt: 2e-2
default_joint_pos: [0.5, 0, 0, 0, 0, 0]
commands: {base_velocity: {ranges: {lin_vel_x: !!python/tuple [-0.5, 1.0], heading: null}}}
actions:
  JointPositionAction:
    {scale: [0.25, 0.5], offset: [0.5, 0], clip: [[-1, 1], [-2, 2]], joint_ids: [0, 1], joint_names: [.*]}
observations:
  use_gym_history: true
  velocity_commands: {params: {command_name: base_velocity}, clip: null, scale: [1, 1, 1], history_length: 2}
  joint_pos_rel:
    params: {asset_cfg: {joint_ids: !!python/object/apply:builtins.slice [null, null, null]}}
    history_length: 2
"""


def descriptors(action="JointPositionAction"):
    overloads = {"clip": None, "scale": None, "history_length": 0, "flatten_history_dim": True}
    terms = [("joint_pos_rel", 6, OLD_NAMES), ("generated_commands", 7, None), ("last_action", 6, None)]
    module = "isaaclab.envs.mdp.actions"
    return {
        "observations": {
            "policy": [
                {"name": name, "shape": [width], "overloads": overloads, "extras": {"modifiers": None}}
                | ({"joint_names": joints} if joints else {})
                for name, width, joints in terms
            ]
        },
        "actions": [
            {
                "full_path": f"{module}.{action}",
                "joint_names": OLD_NAMES[:5],
                "scale": 0.5,
                "offset": [0, 0, 0, 1.5, 0],
            },
            {"full_path": f"{module}.BinaryJointPositionAction", "joint_names": ["Jaw"]},
        ],
        "articulations": {
            "robot": {
                "joint_names": OLD_NAMES,
                "default_joint_pos": [0, 0, 0, 1.5, 0, 0],
                "default_joint_pos_limits": np.array(KNOWN_FRAMES["so101-usd"].ranges).tolist(),
            }
        },
        "scene": {"physics_dt": 1 / 60, "dt": 1 / 30, "decimation": 2},
    }


def saved(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize(
    ("shape", "name", "robot"),
    [
        ((101, 14), "open-duck-walk", DUCK),
        ((85, 14), "open-duck-stand", DUCK),
        ((25, 6), "so101-reach", ARM),
        ((24, 5), "so101-reach-no-gripper", ARM),
    ],
)
def test_built_in_is_announced_when_chosen_by_shape_and_refused_on_another_robot(linear, shape, name, robot):
    path = linear(*shape)
    assert f"built-in {name}," in load_policy(path, robot=robot, by_shape=True).announcement
    assert load_policy(path, name).announcement is None
    with pytest.raises(InputError, match=r"wrong +joints"):
        load_policy(path, robot=ARM if robot is DUCK else DUCK)


def test_option_beats_metadata_which_beats_a_side_file(linear, tmp_path):
    side = saved(tmp_path / "policy.contract.json", OURS)
    assert load_policy(linear(6, 6)).source == str(side)
    path = linear(6, 6, metadata={"robot_bridge.contract": json.dumps(OURS | {"rate": 40})})
    assert load_policy(path).contract.rate == 40
    assert load_policy(path, saved(tmp_path / "c.yaml", yaml.dump(OURS | {"rate": 60}))).contract.rate == 60


def test_mjlab_metadata_is_read_and_its_rate_is_asked_for(linear):
    path = linear(37, 14, metadata=MJLAB)
    with pytest.raises(InputError, match="`rate`"):
        load_policy(path)
    contract = load_policy(path, rate=50, robot=DUCK).contract
    gyro, position, past, command = contract.observations
    assert (gyro.kind, gyro.scale, gyro.clip, gyro.history) == ("gyro", (0.1, 0.2, 0.3), (-5, None), 2)
    assert (position.relative, past.kind, command.names) == (True, "past_action", ("vx", "vy", "wz"))
    assert (contract.action.mode, contract.action.scale) == ("offset", 0.25)


def test_mjlab_joints_without_actions_are_asked_for(linear, tmp_path):
    metadata = {key: value for key, value in MJLAB.items() if "terms" not in key}
    path = linear(33, 13, metadata=metadata)
    with pytest.raises(InputError, match="which of its 14 joints the 13 actions"):
        load_policy(path, rate=50)
    rest = saved(tmp_path / "rest.json", {"rate": 50, "action": {"joints": DUCK.joint_names[1:]}})
    action = load_policy(path, rest, robot=DUCK).contract.action
    assert (action.joints, action.scale) == (DUCK.joint_names[1:], 0.25)


def test_term_that_no_sensor_gives_is_refused(linear):
    path = linear(37, 14, metadata=MJLAB | {"observation_names": "base_lin_vel,joint_pos,actions,command"})
    with pytest.raises(InputError, match=r"wrong +base_lin_vel +3 values.*no sensor"):
        load_policy(path, rate=50, robot=DUCK)


def test_deploy_yaml_is_found_beside_the_export_folder(linear, tmp_path):
    saved(tmp_path / "params/deploy.yaml", DEPLOY)
    running = Controller(load_policy(linear(18, 2, name="exported/policy.onnx")), ARM)
    assert (running.rate, running.start_pose[5], running.commands.high[0]) == (50, 0.5, 1)
    assert (running.contract.action.joints, running.contract.history_layout) == ((5, 4), "by_frame")


def test_isaac_lab_descriptors_are_read_and_the_gripper_angles_asked_for(linear, tmp_path):
    saved(tmp_path / "io_descriptors/IO_descriptors.yaml", yaml.dump(descriptors()))
    path = linear(19, 6)
    with pytest.raises(InputError, match="CLOSED, OPEN"):
        load_policy(path)
    contract = load_policy(
        path, saved(tmp_path / "c.json", {"action": {"binary": {"Jaw": [0, 1]}}}), robot=ARM
    ).contract
    assert [term.kind for term in contract.observations] == ["joint_position", "external", "past_action"]
    assert (contract.rate, contract.action.offset, contract.frame) == (30, (0, 0, 0, 1.5, 0, 0), "so101-usd")


def test_torque_policy_is_not_taken_for_a_position_policy(linear, tmp_path):
    with pytest.raises(InputError, match="JointEffortAction"):
        load_policy(linear(19, 6), saved(tmp_path / "io.yaml", yaml.dump(descriptors("JointEffortAction"))))


def test_python_tags_in_yaml_are_never_run(linear, tmp_path):
    text = f"{DEPLOY}note: !!python/object/apply:os.mkdir [{tmp_path / 'made'}]\n"
    assert load_policy(linear(18, 2), saved(tmp_path / "d.yaml", text)).contract.rate == 50
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "holds over"),
        ("[" * 2000, "nests"),
        ("rate: [", "not YAML"),
        ("", "not a contract"),
        ("rate: 50\n1: 2", "key 1, which is not text"),
        ("rate: 50\nobservation: []", "unknown key 'observation'"),
    ],
    ids=["aliases", "depth", "syntax", "empty", "number", "misspelt"],
)
def test_bad_yaml_is_refused(linear, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_policy(linear(6, 6), saved(tmp_path / "c.yaml", text))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": [{"kind": "joint_position", "history": 2}]}, r"wrong +input +12 values +6 values"),
        ({"observations": [{"kind": "joint_position", "scale": [1, 2]}]}, r"6 numbers +2 numbers"),
        ({"observations": [{"kind": "joint_position", "scael": 2}]}, "scael"),
        ({"action": {"mode": "absolute", "joints": ["Jaw"]}}, r"wrong +actions +1 values +6 values"),
        ({"action": {"mode": "absolute", "joints": [*OLD_NAMES[1:], "gripper"]}}, "twice"),
        ({"default_pose": {"wrist_flex": 90}}, "start of wrist_flex"),
        ({"default_pose": {"Jaw": 90}, "start_pose": [0] * 6, "action": {"mode": "offset"}}, "default of gripper"),
        ({"observations": [{"kind": "joint_position", "names": OLD_NAMES}]}, "choose joints with `joints`"),
        ({"joints": ["Jaw"] * 6, "action": {"mode": "absolute", "joints": OLD_NAMES}}, "twice"),
        ({"settings": {"*": {"p": 999}}}, "less than or equal to 254"),
        ({"settings": {"knee": {"p": 9}}}, "lacks knee"),
        ({"rate": 0}, "rate"),
        ({"format_version": 2}, "format_version"),
    ],
)
def test_wrong_contract_is_refused_with_its_cause(linear, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load_policy(linear(6, 6), saved(tmp_path / "c.json", OURS | change), robot=ARM)


def test_inspect_says_where_each_part_came_from_and_embeds_it(cli, linear, tmp_path):
    path, copy = linear(37, 14, metadata=MJLAB), tmp_path / "copy.onnx"
    shown = cli("inspect", path, "--json").json
    assert (list(shown["missing"]), shown["contract"]["rate"], shown["runs_on"]) == (["rate"], None, ["open-duck"])
    cli("inspect", path, "--embed", copy, status=2)
    shown = cli("inspect", path, "--rate", 50, "--embed", copy, "--json").json
    assert (shown["origins"]["rate"], shown["origins"]["joints"]) == ("--rate", "mjlab's ONNX metadata")
    assert [term["start"] for term in shown["terms"]] == [0, 6, 20, 34]
    assert cli("inspect", copy, "--json").json["contract"] == shown["contract"]
    assert "exists" in cli("inspect", path, "--rate", 50, "--embed", copy, status=2).stderr


def test_written_contract_reads_back_unless_it_has_gaps(cli, linear, tmp_path):
    whole, partial, blank = (tmp_path / f"{name}.json" for name in ("whole", "partial", "blank"))
    cli("inspect", linear(101, 14), "--write", whole)
    assert load_policy(linear(101, 14), whole).contract == load_policy(linear(101, 14)).contract
    cli("inspect", linear(7, 6), "--write", blank)
    cli("inspect", linear(37, 14, metadata=MJLAB), "--write", partial)
    for file in (partial, blank):
        with pytest.raises(InputError, match="rate"):
            load_policy(linear(37, 14), file)


@pytest.mark.parametrize(
    ("file", "width", "actions", "has_contract"),
    [
        ("isaaclab_g1/policy.onnx", 480, 29, True),
        ("mjlab_g1/policy.onnx", 96, 29, True),
        ("playground_go1/go1_policy.onnx", 48, 12, False),
    ],
)
def test_other_robots_policies_are_inspected_and_refused(cli, data, file, width, actions, has_contract):
    path = data / "policies" / file
    shown = cli("inspect", path, "--json").json
    assert (shown["inputs"], [*shown["outputs"].values()], shown["runs_on"]) == (
        {"obs": [1, width]},
        [[1, actions]],
        [],
    )
    assert sum(term["width"] * term["history"] for term in shown["terms"]) == width * has_contract
    for robot in (ARM, DUCK):
        cli("inspect", path, "--robot", robot.name, status=2)
        with pytest.raises(InputError, match=r"expected +found"):
            load_policy(path, robot=robot)


@pytest.fixture
def shaped(save_graph):
    """A network with these axes. Action i is observation i."""

    def save(inputs, outputs, **options):
        nodes = [
            helper.make_node("Flatten", ["obs"], ["flat"]),
            helper.make_node("Gather", ["flat", "picks"], ["actions"], axis=1),
        ]
        picks = np.arange(np.prod(outputs)).reshape(outputs) % np.prod(inputs)
        return save_graph(nodes, {"obs": [1, *inputs]}, {"actions": [1, *outputs]}, {"picks": picks}, **options)

    return save


def test_history_with_an_axis_of_its_own_is_fed_by_frame(shaped, tmp_path):
    metadata = {"joint_names": ",".join(ARM.joint_names), "default_joint_pos": "0,0,0,0,0,0", "action_scale": "1.0"}
    metadata |= {"observation_names": "joint_pos,joint_vel,actions", "observation_terms_history_length": "3,3,3"}
    path = shaped([3, 18], [6], metadata=metadata | {"observation_terms_flatten_history_dim": "0.000,0.000,0.000"})
    assert load_policy(path, rate=50, robot=ARM).contract.history_layout == "by_frame"
    with pytest.raises(InputError, match=r"wrong +history_layout"):
        load_policy(path, saved(tmp_path / "c.json", {"history_layout": "by_term"}), rate=50, robot=ARM)
    file = descriptors()
    file["observations"]["policy"][0]["overloads"] |= {"history_length": 3, "flatten_history_dim": False}  # Shared.
    saved(tmp_path / "IO_descriptors.yaml", yaml.dump(file))
    binary = saved(tmp_path / "c.json", {"action": {"binary": {"Jaw": [0, 1]}}})
    assert load_policy(shaped([3, 19], [6]), binary, robot=ARM).contract.history_layout == "by_frame"


def test_chunk_with_its_joints_first_is_refused(shaped, tmp_path):
    contract = saved(tmp_path / "c.json", OURS | {"action": {"mode": "absolute", "chunk": 10}})
    load_policy(shaped([6], [10, 6]), contract, robot=ARM)
    with pytest.raises(InputError, match=r"wrong +actions +axes"):
        load_policy(shaped([6], [6, 10]), contract, robot=ARM)


def test_a_stated_default_stays_in_its_range_and_no_command_is_zero(linear, tmp_path):
    ranges = {"a": {"low": 0.1, "high": 0.3}, "b": {"high": 0.3, "default": 5}}
    contract = OURS | {"observations": [{"kind": "command", "names": ["a", "b"]}], "commands": ranges}
    running = Controller(load_policy(linear(2, 6), saved(tmp_path / "c.json", contract)), ARM)
    assert running.commands.values.tolist() == [0, 0.3]


@pytest.mark.parametrize("driven", [None, list("abcdefg")])
def test_inspect_needs_no_robot_to_refuse_a_contract_that_cannot_fit(cli, linear, tmp_path, driven):
    terms = [{"kind": "joint_position"}, {"kind": "joint_speed"}]
    contract = OURS | {"observations": terms, "action": {"mode": "absolute", "joints": driven}}
    options = "--contract", saved(tmp_path / "c.json", contract)
    assert "wrong" in cli("inspect", linear(15, 7), *options, status=2).stdout
    cli("inspect", linear(15, 7), *options, "--embed", tmp_path / "e.onnx", status=2)
    cli("inspect", linear(16 if driven else 14, 7), *options, "--embed", tmp_path / "e.onnx")  # For another robot.


@pytest.mark.parametrize(("shape", "name"), [((25, 6), "so101-reach"), ((24, 5), "so101-reach-no-gripper")])
def test_no_arm_moves_on_a_contract_that_shape_alone_chose(cli, linear, tmp_path, shape, name):
    path, run = linear(*shape), ("--port", "sim://so101", "--command", "goal=0.2,0,0.2", "--duration", 0.1)
    assert f"--contract {name}." in cli("run", path, *run, status=2).stderr
    assert cli("inspect", path, "--json").json["chosen_by_shape"]
    cli("inspect", path, "--embed", tmp_path / "embedded.onnx", status=2)
    cli("inspect", path, "--write", tmp_path / "policy.contract.json")
    assert "FILL IN" in cli("run", path, *run, status=2).stderr


def test_so100_reach_task_is_converted_to_our_frame(linear):
    running = Controller(load_policy(linear(24, 5), "so101-reach-no-gripper").contract, ARM)
    assert np.degrees(running.start_pose[:5]) == pytest.approx([0, -13, 0, 90, -87], abs=0.3)
    assert running.act([0.05, 0, 0, 0, 0], State(0.0, running.start_pose, np.zeros(6)))[0] == pytest.approx(-0.025)
    x, y, z = goal_point(running.contract, ARM, running.start_pose)
    assert (abs(x) < 0.002, y < -0.15, z > 0.1) == (True, True, True)  # Its front is towards -y.


def test_goal_is_at_the_body_that_the_contract_names(linear):
    contract, pose = load_policy(linear(25, 6), "so101-reach").contract, np.array([0.3, -0.2, 0.4, 1.0, 0.5, 0.1])
    model = mujoco.MjModel.from_xml_path(str(ARM.mjcf))
    data = mujoco.MjData(model)
    data.qpos = pose
    mujoco.mj_kinematics(model, data)

    def point(**goal):
        return goal_point(contract.model_copy(update={"goal": Goal(**goal)}), ARM, pose)

    assert goal_point(contract, ARM, np.tile(pose, (2, 1)))[1] == pytest.approx(data.body("gripper").xpos)
    tip = data.site(ARM.tip_site).xpos
    for goal in ({}, {"body": "gripper_frame_link"}, {"body": "gripper", "offset": model.site(ARM.tip_site).pos}):
        assert point(**goal) == pytest.approx(tip)
    assert [point(body="object"), point(body="camera"), point(scored=False)] == [None] * 3


def test_inspect_writes_both_of_its_files_or_neither(cli, linear, tmp_path):
    path, kept, new = linear(101, 14), saved(tmp_path / "kept.json", "mine"), tmp_path / "new.onnx"
    assert "--overwrite" in cli("inspect", path, "--write", kept, "--embed", new, status=2).stderr
    cli("inspect", path, "--write", kept / "below.json", "--embed", new, status=2)
    assert (kept.read_text(), new.exists()) == ("mine", False)
    assert len(cli("inspect", path, "--write", kept, "--embed", new, "--overwrite", "--json").json["written"]) == 2


def test_folder_stands_for_its_only_network(cli, linear, tmp_path):
    assert "holds no ONNX file" in cli("inspect", tmp_path, status=2).stderr
    path = linear(101, 14, name="exported/walk.onnx")
    assert cli("inspect", tmp_path, "--json").json["policy"] == str(path)
    linear(85, 14)
    assert "holds 2 ONNX files" in cli("inspect", tmp_path, status=2).stderr


def with_play(observations):
    """mjlab's metadata for an arm whose every servo is followed by a passive joint."""
    names = [name + suffix for name in ARM.joint_names for suffix in ("", "_backlash")]
    pose = "0,0,0,0,0,0,1.000,0,0,0,0,0"
    return {"joint_names": ",".join(names), "default_joint_pos": pose, "action_scale": "0.5"} | {
        "observation_names": observations
    }


@pytest.mark.parametrize(("width", "spacing"), [(18, 1), (30, 2)])
def test_mjlab_backlash_joints_read_zero_where_the_policy_observes_them(linear, width, spacing):
    running = Controller(load_policy(linear(width, 6, metadata=with_play("joint_pos,joint_vel,actions")), rate=50), ARM)
    angles, expected = np.arange(1, 7) / 10, np.zeros(width)
    expected[: 12 * spacing : spacing] = [*(angles - [0, 0, 0, 1, 0, 0]), *-angles]
    assert running.observe(State(0.0, angles, -angles)) == pytest.approx(expected)


def test_mjlab_backlash_joints_are_asked_about_where_the_width_cannot_tell(linear, tmp_path):
    path = linear(21, 6, metadata=with_play("joint_pos,command,actions"))
    with pytest.raises(InputError, match="whether joint_pos includes the _backlash joints"):
        load_policy(path, rate=50)
    answer = saved(tmp_path / "c.json", {"observations": {"joint_pos": {"joints": ARM.joint_names}}})
    assert len(load_policy(path, answer, rate=50, robot=ARM).contract.command_names) == 9


def test_mjlab_run_folder_gives_the_rate_and_the_clip(linear, tmp_path):
    saved(tmp_path / "params/env.yaml", "decimation: 4\nsim: {mujoco: {timestep: 0.005}}\nf: !!python/name:a.b ''")
    saved(tmp_path / "params/agent.yaml", "clip_actions: 2.0\nobs_groups: {actor: !!python/tuple [actor]}")
    linear(37, 14, metadata=MJLAB)
    contract = load_policy(tmp_path, robot=DUCK).contract
    assert (contract.rate, contract.action.clip) == (50, (-2, 2))


def test_older_joint_names_do_not_pass_for_our_zeros(linear, tmp_path):
    metadata = {"joint_names": ",".join(OLD_NAMES), "default_joint_pos": "0,-1.570,1.570,0,0,0", "action_scale": "1"}
    path = linear(6, 6, metadata=metadata | {"observation_names": "joint_pos"})
    with pytest.raises(InputError, match="zeros and directions"):
        load_policy(path, rate=50, robot=ARM)
    running = Controller(load_policy(path, saved(tmp_path / "c.json", {"frame": "so101-old"}), rate=50), ARM)
    assert running.start_pose[1:3] == pytest.approx([0, 0], abs=0.001)
