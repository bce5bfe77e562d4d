import json

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from robot_bridge import api
from robot_bridge.errors import InputError
from robot_bridge.export.jaws import stated_shares
from robot_bridge.export.parts import find_servos, servo_values
from robot_bridge.export.probe import field_names
from robot_bridge.export.xml_tree import XmlTree
from robot_bridge.frames.match import match_model
from robot_bridge.profile.profile import load_profile
from robot_bridge.robot.compiled_model import compiled_model
from robot_bridge.robot.description import load_robot
from tests.frames.disguise import disguised, random_frame

NAMES = [joint.aliases[0] for joint in load_robot("so101").joints]
SERVO_FIELDS = {
    *("actuator_gainprm", "actuator_biasprm", "actuator_forcerange", "actuator_forcelimited", "actuator_delay"),
    *("actuator_history", "actuator_historyadr", "actuator_ctrlspec", "jnt_actfrcrange"),
    *("dof_damping", "dof_frictionloss", "dof_armature", "dof_solref", "dof_solimp"),
}
DERIVED = {"dof_M0", "dof_invweight0", "body_invweight0", "actuator_acc0"}
TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


@pytest.fixture
def theirs(tmp_path):
    """Old joint names, nested includes, meshes, backlash, overridden classes, and a door that shares their class."""
    own, links = compiled_model(load_robot("so101").mjcf), ""
    for index, name in enumerate(NAMES):
        body = own.body(index + 2)
        place, turn = (" ".join(map(str, values)) for values in (body.pos + 1e-12, body.quat))
        links += (
            f'<body pos="{place}" quat="{turn}">'
            f'<joint name="{name}" class="servo" damping="7" actuatorfrcrange="-1 1"/>'
            f'<joint name="{name}_backlash" axis="0 0 1" range="-1 1" armature="0.01"/><geom type="mesh" mesh="link"/>'
            f'<inertial mass="0.1" pos="{" ".join(map(str, body.ipos))}" diaginertia="1e-4 1e-4 1e-4"/>'
        )
    actuators = "".join(f'<position joint="{name}" class="servo" kp="900" inheritrange="1"/>' for name in NAMES[1:])
    files = {
        "scene.xml": '<mujoco><compiler meshdir="meshes"/><include file="parts/arm.xml"/></mujoco>',
        "parts/arm.xml": f"""<mujoco><!-- Keep me. -->
          <default><default class="servo"><joint range="-90 90" armature="0.3"/><position kp="50" dampratio="1"/>
          </default></default><asset><mesh file="link.obj"/><mesh file="door.obj"/></asset>
          <worldbody>{links}{"</body>" * 6}
            <body><joint name="door" class="servo"/><geom type="mesh" mesh="door"/></body></worldbody>
          <actuator><position joint="door" class="servo"/><include file="actuators.xml"/>
            <general joint="Rotation" gainprm="9" biastype="affine" biasprm="0 -9 -1" ctrlrange="-1 1"/></actuator>
          <keyframe><key ctrl="1 2 3 4 5 6 7"/></keyframe></mujoco>""",
        "parts/actuators.xml": f"<mujocoinclude>{actuators}</mujocoinclude>",
        "parts/door.obj": TETRAHEDRON,
        "meshes/link.obj": TETRAHEDRON,
    }
    for name, text in files.items():
        (tmp_path / "theirs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "theirs" / name).write_text(text)
    return tmp_path / "theirs/scene.xml"


def assert_only_servos_changed(original, exported, profile, form):
    before, after = (mujoco.MjModel.from_xml_path(str(path)) for path in (original, exported))
    servos = find_servos(after, profile.description())
    for servo in servos:
        expected = {name: estimate.value for name, estimate in profile.estimates(form)[servo.name].items()}
        expected["delay"] = expected["delay"] + profile.loop_latency.value if form == "mjcf" else 0
        expected["torque_limit"] *= stated_shares(after, profile.description()).get(servo.name, 1)
        for name, value in servo_values(after, servo).items():
            assert value == pytest.approx(expected[name]), name
        assert after.actuator_gainprm[servo.actuator, 0] == pytest.approx(expected["stiffness"])
    rows = {"actuator": [s.actuator for s in servos], "dof": [s.dof for s in servos], "jnt": [s.joint for s in servos]}
    for name in {*field_names(before), "mesh_vert", "key_qpos", "key_ctrl", "sensor_objid", "hfield_data"} - DERIVED:
        edited = rows[name.partition("_")[0]] if name in SERVO_FIELDS else []
        assert_allclose(*(np.delete(getattr(m, name), edited, axis=0) for m in (after, before)), 1e-12, err_msg=name)
    assert set(after.names.split(b"\0")) - {b"robot_bridge_grip_of_gripper"} == set(before.names.split(b"\0"))


@pytest.mark.parametrize("form", ["mjcf", "portable"])
def test_only_the_servos_change_and_the_original_stays(cli, profiles, theirs, tmp_path, form):
    originals = {path: path.read_bytes() for path in theirs.parent.rglob("*.*")}
    out, flags = tmp_path / "far/away/arm.xml", ["--portable"] * (form == "portable")
    result = cli("export", profiles["so101"], "--to", "mjcf", "--model", theirs, "--out", out, "--json", *flags)
    assert_only_servos_changed(theirs, out, load_profile(profiles["so101"]), form)
    assert {"joint": "elbow_flex", "parameter": "stiffness", "before": 900}.items() <= next(
        change for change in result.json["changes"] if change["joint"] == "elbow_flex"
    ).items()
    assert "Keep me." in out.read_text()
    assert ("delay=" in out.read_text()) == (form == "mjcf")
    assert {path: path.read_bytes() for path in theirs.parent.rglob("*.*")} == originals
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize(("iterations", "impedance"), [(1, 0.9), (100, 0.9999)])
def test_friction_is_stiffened_only_for_a_solver_that_can_hold_it(
    cli, profiles, theirs, tmp_path, iterations, impedance
):
    theirs.write_text(theirs.read_text().replace("<include", f'<option iterations="{iterations}"/><include'))
    cli("export", profiles["so101"], "--to", "mjcf", "--model", theirs, "--out", tmp_path)
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "model.xml")).dof_solimp[0, 0] == impedance


def test_portable_export_of_an_export_has_no_delay_left(cli, profiles, tmp_path):
    cli("export", profiles["pendulum"], "--to", "mjcf", "--out", tmp_path / "a.xml")
    cli("export", profiles["pendulum"], "--to", "mjcf", "--model", tmp_path / "a.xml", "--out", tmp_path, "--portable")
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "model.xml")).nhistory == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<body pos="-0.1125', '<body pos="-0.1325', "Elbow has its shaft"),
        ('biastype="affine"', "", "does not take an angle"),
    ],
)
def test_joint_that_cannot_be_matched_is_an_error(cli, profiles, theirs, tmp_path, old, new, message):
    arm = theirs.parent / "parts/arm.xml"
    arm.write_text(arm.read_text().replace(old, new))
    out = tmp_path / "out.xml"
    assert message in cli("export", profiles["so101"], "--to", "mjcf", "--model", theirs, "--out", out, status=2).stderr
    assert not out.exists()


def test_no_file_is_replaced_unasked_and_the_original_never(cli, profiles, theirs, tmp_path):
    export = "export", profiles["so101"], "--to", "mjcf", "--model", theirs, "--out"
    assert "left alone" in cli(*export, theirs.parent / "parts/arm.xml", "--overwrite", status=2).stderr
    (tmp_path / "mine.xml").write_text("mine")
    cli(*export, tmp_path / "mine.xml", status=2)
    assert (tmp_path / "mine.xml").read_text() == "mine"
    cli(*export, tmp_path / "mine.xml", "--overwrite")


@pytest.mark.parametrize(("to", "name"), [("mjcf", "model.xml"), ("mjlab", "servos_mjlab.py")])
def test_even_an_empty_or_identical_file_needs_overwrite(cli, profiles, tmp_path, to, name):
    export = "export", profiles["pendulum"], "--to", to, "--out", tmp_path
    (tmp_path / name).touch()
    assert "--overwrite" in cli(*export, status=2).stderr
    cli(*export, "--overwrite")
    cli(*export, status=2)


def test_out_false_and_a_refusal_leave_nothing_behind(profiles, theirs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = api.export(profiles["so101"], "mjcf", model=theirs, out=False)
    assert (result.out, mujoco.MjModel.from_xml_string(result.text).nmesh) == (None, 2)
    for out in (None, tmp_path / "new/folder"):
        with pytest.raises(InputError):
            api.export(profiles["open-duck"], "mjcf", model=theirs, out=out)
    assert list(tmp_path.iterdir()) == [theirs.parent]


def test_it_says_what_each_form_loses(cli, profiles, tmp_path):
    scores = {form: {"rms_deg": error, "mae_deg": 0} for form, error in (("law", 0.25), ("mjcf", 0.5), ("portable", 1))}
    (tmp_path / "p.json").write_text(json.dumps(json.loads(profiles["so101"].read_text()) | {"scores": scores}))
    result = cli("export", tmp_path / "p.json", "--to", "mjcf", "--out", tmp_path, "--json")
    assert result.json["loses_deg"] == {"mjcf": 0.25, "portable": 0.75}
    assert "+0.75°" in result.stderr


@pytest.mark.parametrize("robot", ["so101", "open-duck"])
def test_upstream_models_export(cli, profiles, upstream, tmp_path, robot):
    cli("export", profiles[robot], "--to", "mjcf", "--model", upstream[robot], "--out", tmp_path)
    assert_only_servos_changed(upstream[robot], tmp_path / "model.xml", load_profile(profiles[robot]), "mjcf")


@pytest.mark.parametrize("name", ["so101", "open-duck"])
def test_model_with_other_zeros_and_directions_moves_as_ours_once_exported(cli, profiles, tmp_path, name):
    robot, rng = load_robot(name), np.random.default_rng(5)
    frame, original = random_frame(robot, rng), tmp_path / "theirs.xml"
    original.write_text(disguised(robot, frame, rng, NAMES if name == "so101" else None))
    result = cli("export", profiles[name], "--to", "mjcf", "--model", original, "--out", tmp_path, "--json")
    assert result.json["frame"]["directions"] == frame.directions
    assert "is reversed" in result.stderr
    exported = mujoco.MjModel.from_xml_path(result.json["out"])
    ours = mujoco.MjModel.from_xml_string(api.export(profiles[name], "mjcf", out=False).text)
    assert_allclose(exported.key_ctrl[0], robot.home + 0.1, atol=1e-5)
    ends = []
    for model in (exported, ours):
        model.opt.disableflags = mujoco.mjtDisableBit.mjDSBL_CONTACT
        data = mujoco.MjData(model)
        data.qpos[-model.nu :], data.ctrl = exported.key_qpos[0, -model.nu :], robot.home + 0.15
        mujoco.mj_step(model, data, 100)
        ends.append(data.qpos[-model.nu :])
    assert_allclose(*ends, atol=1e-4)


def test_the_so101s_old_zeros_are_converted(profiles, data, tmp_path):
    result = api.export(profiles["so101"], "mjcf", model=data / "models/so101/so101_old_calib.xml", out=tmp_path)
    model = mujoco.MjModel.from_xml_path(result.out)
    assert match_model(model, load_robot("so101")).frame.has_our_joints
    assert_allclose([model.jnt_range[1], model.actuator_ctrlrange[1]], np.radians([[-100, 100]] * 2), atol=1e-4)


def edited(theirs, old, new):
    arm = theirs.parent / "parts/arm.xml"
    assert old in arm.read_text()
    arm.write_text(arm.read_text().replace(old, new))
    return theirs


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('gainprm="9"', 'gainprm="-9"', "does not take an angle"),
        ('gainprm="9"', 'gainprm="17"', "does not take an angle"),
        ('biasprm="0 ', 'biasprm="4 ', "does not take an angle"),
        (
            '<general joint="Rotation" gainprm="9" biastype="affine" biasprm="0 -9 -1"',
            '<pid joint="Rotation"',
            "one control",
        ),
        ('armature="0.3"', 'armature="0.3" springdamper="0.1 1"', "springdamper on Rotation"),
    ],
)
def test_servo_whose_meaning_would_change_is_refused(profiles, theirs, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        api.export(profiles["so101"], "mjcf", model=edited(theirs, old, new), out=tmp_path)


def test_nothing_of_the_old_servos_stays_on_top(profiles, theirs, tmp_path):
    edited(theirs, 'armature="0.3"/><position', 'damping="1 2 3"/><position damping="1 2" armature="4" timeconst="1"')
    edited(theirs, "<key ", '<key act="1 2 3 4 5 6" ')
    model = mujoco.MjModel.from_xml_path(api.export(profiles["so101"], "mjcf", model=theirs, out=tmp_path).out)
    for values in (model.actuator_damping, model.actuator_dampingpoly, model.actuator_armature):
        assert not values[1:].any()
    assert not model.dof_dampingpoly[:12:2].any()
    assert (model.actuator_armature[0], model.key_act.tolist()) == (4, [[1]])  # The door's.


def test_outer_comments_stay_and_the_heading_tells_of_the_latency(profiles, theirs, tmp_path):
    theirs.write_text(f"<!-- Licence -->{theirs.read_text()}<!-- End -->")
    edited(theirs, "<mujoco>", "<!-- Credit --><mujoco>")
    first = api.export(profiles["so101"], "mjcf", model=theirs, out=tmp_path / "first.xml")
    second = api.export(profiles["so101"], "mjcf", model=first.out, out=tmp_path, portable=True)
    text, latency = (tmp_path / "model.xml").read_text(), load_profile(profiles["so101"]).loop_latency.value
    assert [text.count(word) for word in ("Licence", "End", "Credit", "robot-bridge export")] == [1] * 4
    assert (first.extra_delay, second.extra_delay) == (0, latency)
    assert f"delay the controls by {1000 * latency:.3g} ms" in text


def test_files_are_found_as_mujoco_finds_them(profiles, theirs, tmp_path, monkeypatch):
    (theirs.parent / "link.obj").write_text(TETRAHEDRON.replace(".1", ".2"))
    scene = theirs.with_name("SCENE.XML")
    scene.write_text(
        '<mujoco><compiler meshdir="."/><compiler assetdir="meshes"/><include file="parts\\arm.xml"/></mujoco>'
    )
    out = api.export(profiles["so101"], "mjcf", model=scene, out=tmp_path).out
    assert_only_servos_changed(scene, out, load_profile(profiles["so101"]), "mjcf")
    move = XmlTree.move_to
    monkeypatch.setattr(XmlTree, "move_to", lambda tree, to: (tree.root.remove(tree.root[1]), move(tree, to)))
    with pytest.raises(InputError, match=r"would differ .* mesh_vert"):
        api.export(profiles["so101"], "mjcf", model=scene, out=tmp_path / "other.xml")


@pytest.mark.parametrize("name", ["cup.xml", "body.xml"])
def test_attached_model_is_never_replaced(profiles, theirs, name):
    theirs.with_name("cup.xml").write_text('<mujoco><include file="body.xml"/></mujoco>')
    theirs.with_name("body.xml").write_text('<mujoco><worldbody><body name="cup"/></worldbody></mujoco>')
    cup = '<asset><model name="m" file="cup.xml"/></asset>'
    cup += '<worldbody><attach model="m" body="cup" prefix="m"/></worldbody>'
    theirs.write_text(theirs.read_text().replace("</mujoco>", f"{cup}</mujoco>"))
    with pytest.raises(InputError, match="left alone"):
        api.export(profiles["so101"], "mjcf", model=theirs, out=theirs.with_name(name), overwrite=True)
