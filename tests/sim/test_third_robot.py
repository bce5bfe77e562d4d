"""A robot of one's own: its description is drafted, checked and run with no code."""

import re
import tomllib
from pathlib import Path

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError
from robot_bridge.files import shipped
from robot_bridge.logs.reader import read_recording
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.model_check import check_model
from robot_bridge.robot.model_faults import model_faults

MANUAL = Path(__file__).parents[2] / "docs" / "adding-a-robot.md"
FILES = dict(re.findall(r"`(crane\.\w+)`:\n\n```\w+\n(.*?)```", MANUAL.read_text(), re.DOTALL))
FILES |= {f"open-duck.{kind}": shipped("sim", f"open-duck.{kind}").read_text() for kind in ("toml", "xml")}
FLOOR = '<geom name="floor" type="plane" size="1 1 0.05" priority="1"/>'
BAR = " ".join(f"{x} {y} {z}" for x in (0, 0.12) for y in (-0.01, 0.01) for z in (-0.01, 0.01))


def written(folder, file="", old="", new=""):
    """The description that goes with `file`, with one edit in that file."""
    assert not file or old in FILES[file]
    for name, text in FILES.items():
        (folder / name).write_text(text.replace(old, new) if name == file else text)
    return (folder / (file or "crane")).with_suffix(".toml")


@pytest.fixture
def as_from_cad(tmp_path):
    """The crane below the origin, in an included file, with a mesh, no floor, no actuators and no stated mass."""
    xml = (
        FILES["crane.xml"]
        .replace(FLOOR, "")
        .replace('<geom fromto="0 0 0 0.12 0 0"/>', '<geom type="mesh" mesh="bar"/>')
    )
    xml = re.sub(r'<actuator>.*</actuator>|<inertial mass="0.08".*?/>', "", xml, flags=re.DOTALL)
    xml = xml.replace(
        "<worldbody>", '<worldbody><body pos="0 0 -0.2"><geom type="box" pos="0 0 0.01" size=".04 .04 .01"/>'
    )
    (tmp_path / "parts.xml").write_text(xml.replace("</worldbody>", "</body></worldbody>"))
    (tmp_path / "robot.xml").write_text(
        f'<mujoco><include file="parts.xml"/><asset><mesh name="bar" vertex="{BAR}"/></asset></mujoco>'
    )
    return tmp_path / "robot.xml"


@pytest.mark.parametrize("drafted", [pytest.param(False, marks=pytest.mark.slow), True])
def test_the_manuals_robot_is_recorded_with_no_code(tmp_path, as_from_cad, drafted):
    robot = api.describe(as_from_cad, out=tmp_path / "drafted").out if drafted else written(tmp_path)
    check_model(load_robot(robot))
    emulator = Emulator.from_url(f"sim://{robot}?payload=0.05")
    result = api.record(emulator, out=tmp_path / "crane.mcap", payload=0.05)
    assert (result.stop_reason, result.outcome) == ("finished", "limp")
    assert emulator.truth().time < 180
    assert emulator.truth().table_hits <= 1  # As it comes down to rest.
    log = read_recording(result.path).log()
    assert log.robot.joint_names == ("slew", "boom", "jib")
    assert np.ptp(log.position, axis=0).min() > 1


def test_a_draft_keeps_the_mechanism_and_never_replaces_its_model(as_from_cad, tmp_path):
    original, result = (
        mujoco.MjModel.from_xml_path(str(as_from_cad)),
        api.describe(as_from_cad, ids=[7, 8, 3], out=False),
    )
    copy = mujoco.MjModel.from_xml_string(result.model)
    assert_allclose(copy.body_mass, original.body_mass, 1e-5)
    assert_allclose(copy.jnt_range, [joint.range for joint in result.joints])
    assert_allclose(sorted(copy.geom_size[-1]), [0.01, 0.01, 0.06], 1e-4)
    assert (copy.nmesh, copy.body_pos[1, 2], [joint.id for joint in result.joints]) == (0, 0, [7, 8, 3])
    with pytest.raises(InputError, match="left alone"):
        api.describe(as_from_cad, out=tmp_path, overwrite=True)
    with pytest.raises(InputError, match="2 IDs for 3 joints"):
        api.describe(as_from_cad, ids=[1, 2])


def test_a_walker_is_drafted_with_its_feet_and_only_a_straight_imu(tmp_path):
    drafted = tomllib.loads(api.describe(shipped("sim", "open-duck.xml"), out=False).description)
    assert (drafted["kind"], drafted["imu_site"], drafted["foot_geoms"]) == (
        "legged",
        "imu",
        ["left_foot", "right_foot"],
    )
    assert_allclose([joint["home"] for joint in drafted["joints"]], load_robot("open-duck").home)
    written(tmp_path, "open-duck.xml", '<site name="imu"', '<site name="imu" euler="0 0 1.57"')
    turned = api.describe(tmp_path / "open-duck.xml", out=False)
    assert "imu_site" not in turned.description
    assert any("turned by 90°" in note for note in turned.notes)


@pytest.mark.parametrize("name", ["so101", "so100", "open-duck", "pendulum"])
def test_built_in_robots_have_no_faults(name):
    assert model_faults(load_robot(shipped("sim", f"{name}.toml"))) == []


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("crane.xml", FLOOR, "", "has no floor"),
        ("crane.xml", 'type="plane"', 'type="plane" pos="0 0 -0.1"', "floor is not level at height 0"),
        ("crane.xml", 'type="plane"', 'type="plane" contype="0" conaffinity="0"', "collides with its floor"),
        (
            "crane.xml",
            'angle="radian"',
            'angle="degree"',
            "slew has the range -1.5 to 1.5 rad, and in the model -0.026",
        ),
        (
            "crane.xml",
            '<position name="jib" joint="jib"/>',
            '<motor joint="jib"/>',
            "jib does not have just one position",
        ),
        ("crane.xml", 'site name="hook"', 'site name="tip"', "no site 'hook'"),
        ("crane.xml", 'mass="0.08"', 'mass="80"', "Use kg and m"),
        ("crane.xml", 'type="capsule"', 'type="capsule" contype="0" conaffinity="0"', "nothing can be guarded"),
        ("crane.toml", "[-1.4, 0.6]", "[-1.0, 0.6]", "zero 11° off"),
        ("crane.toml", "[-1.4, 0.6]", "[-80, 34]", "Give it in radians"),
        ("crane.toml", "home = -0.5", "home = 0.55", "At home, floor and jib overlap"),
        ("crane.toml", "rest = 0.33", "rest = 0.9", "rest at 0.9, outside its range"),
        ("crane.toml", '"slew"', '"turn"', "no hinge named turn"),
        ("crane.toml", '"arm"', '"legged"', "no free joint"),
        ("open-duck.xml", '<site name="imu"', '<site name="imu" euler="3.14 0 0"', "imu, is turned by 180°"),
        ("open-duck.xml", 'qpos="0 0 0.1669', 'qpos="0 0 0.5', "first keyframe that stands"),
        ("open-duck.toml", '"left_foot"', '"left_paw"', "no geom 'left_paw'"),
    ],
)
def test_each_fault_of_a_description_is_named(tmp_path, file, old, new, message):
    with pytest.raises(InputError, match=message):
        check_model(load_robot(written(tmp_path, file, old, new)))


def test_meshes_that_collide_are_named(tmp_path, as_from_cad):
    with pytest.raises(InputError, match="cannot use the meshes of jib"):
        check_model(load_robot(written(tmp_path, "crane.toml", "crane.xml", as_from_cad.name)))
