import mujoco
import numpy as np
import pytest

from robot_bridge import api
from robot_bridge.errors import InputError
from robot_bridge.export.actuators import model_spec
from robot_bridge.export.randomiser import Randomiser
from robot_bridge.frames.frame import Frame
from robot_bridge.outputs import write_result
from robot_bridge.profile.profile import load_profile
from robot_bridge.profile.ranges import all_ranges
from tests.frames.disguise import disguised

FAULTY = """
def domain_randomize(model, rng):
    print("Not on the audit's stdout.")
    model.geom_friction[0, 0] = rng.uniform(0.5, 1.0)
    model.dof_frictionloss[6:] *= rng.uniform(0.9, 1.1, model.nv - 6)
    model.dof_armature[6:] *= rng.uniform(1.0, 1.05, model.nv - 6)
    model.body_ipos[1] += rng.uniform(-0.05, 0.05, 3)
    model.body_mass[1] += rng.uniform(-0.1, 0.1)
    gain = model.actuator_gainprm[:, 0] * rng.uniform(0.9, 1.1, model.nu)
    model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1] = gain, -gain
"""
WALKER = """<mujoco><worldbody>
  <body name="base"><freejoint/><body name="trunk"><geom name="paint" size="0.1" contype="0" conaffinity="0"/>
    <body><joint name="hip" frictionloss="0.1" armature="0.03" damping="1"/><geom name="foot" size="0.1"/></body>
  </body></body>
  <body name="ground"><geom name="floor" type="plane" size="1 1 1" friction="0.6" {floor}/></body>
</worldbody><actuator><position joint="hip" kp="10" forcerange="-3 3"/></actuator></mujoco>"""


def found(findings):
    return {(one["code"], one["parameter"], one["targets"][0]) for one in findings}


def walker(tmp_path, floor='priority="1"'):
    (tmp_path / "walker.xml").write_text(WALKER.format(floor=floor))
    return tmp_path / "walker.xml"


@pytest.mark.parametrize("source", ["ours", "upstream"])
def test_the_ducks_documented_faults_are_found(cli, tmp_path, request, source):
    model = walker(tmp_path) if source == "ours" else request.getfixturevalue("upstream")["open-duck"]
    (tmp_path / "randomize.py").write_text(FAULTY)
    result = cli("audit", "--model", model, "--function", tmp_path / "randomize.py", "--json", status=1).json
    joint, geom = ("hip", "paint") if source == "ours" else ("left_hip_yaw", "geom 0")
    expected = {("no_effect", "geom_friction", geom), ("never_varied", "floor_friction", "floor")}
    expected |= {("negative_mass", "mass", "base"), ("massless_body", "mass", "base")}
    expected |= {("never_varied", "torque_limit", joint), ("never_varied", "damping", joint)}
    assert found(result["findings"]) == expected | (
        {("never_varied", "backlash", joint)} if source != "ours" else set()
    )


@pytest.mark.parametrize(
    ("floor", "field", "index", "span", "message"),
    [
        ('priority="1"', "geom_friction", (2, 0), (0.5, 1), "loses on priority to floor"),
        ("", "geom_friction", (0, 0), (0.5, 0.9), "takes the larger friction"),
        ('priority="1" condim="1"', "geom_friction", (0, 0), (0.5, 1), "condim"),
        ("", "body_mass", 2, (4, 5), "trunk changes while its inertia does not"),
        ("", "body_mass", 4, (1, 2), "fixed to the world"),
        ("", "actuator_gainprm", (0, 0), (9, 11), "Gain and bias move apart"),
        ("", "actuator_delay", 0, (0, 0.01), "no delay line"),
        ("", "dof_damping", 6, (-0.1, 1), "damping negative"),
    ],
)
def test_each_kind_of_fault_is_named(tmp_path, floor, field, index, span, message):
    def randomise(model, rng):
        geoms = [model.geom(name).id for name in ("floor", "paint", "foot")]
        getattr(model, field)[(geoms[index[0]], 0) if field == "geom_friction" else index] = rng.uniform(*span)

    findings = api.audit(walker(tmp_path, floor), function=randomise, samples=40).findings
    (fault,) = [one for one in findings if one.code != "never_varied"]
    assert message in fault.message


@pytest.mark.parametrize("robot", ["so101", "open-duck", "pendulum"])
def test_our_own_exports_have_no_findings(cli, profiles, tmp_path, robot):
    ranges = write_result(tmp_path / "ranges.json", all_ranges(load_profile(profiles[robot])))
    models = [api.export(profiles[robot], "mjcf", out=tmp_path / f"{p}.xml", portable=p).out for p in (False, True)]
    trainer = api.export(profiles[robot], "mjlab", out=tmp_path).out
    for model, table, form in (
        (models[0], ranges, "mjcf"),
        (models[1], ranges, "portable"),
        (models[1], trainer, "law"),
    ):
        options = "--model", model, "--ranges", table, "--profile", profiles[robot], "--samples", 40
        result = cli("audit", *options, "--json").json
        assert (result["findings"], result["form"]) == ([], form)


@pytest.mark.parametrize("robot", ["so101", "open-duck"])
def test_exported_upstream_models_have_no_findings(profiles, upstream, tmp_path, robot):
    profile = load_profile(profiles[robot])
    model = api.export(profile, "mjcf", model=upstream[robot], out=tmp_path).out
    assert api.audit(model, ranges=all_ranges(profile), profile=profile, samples=60).findings == []


def test_model_with_other_zeros_is_a_finding_until_it_is_converted(cli, profiles, tmp_path):
    profile, theirs = load_profile(profiles["so101"]), tmp_path / "theirs.xml"
    frame = Frame(directions={"shoulder_pan": -1}, zeros={"elbow_flex": 0.2})
    theirs.write_text(disguised(profile.description(), frame, np.random.default_rng(0)))

    def other_frames(model, **options):
        return [one.targets for one in api.audit(model, samples=20, **options).findings if one.code == "other_frame"]

    for options in ({"ranges": all_ranges(profile)}, {"function": lambda model, rng: None}):
        assert other_frames(theirs, **options) == [["shoulder_pan", "elbow_flex"]]
    with pytest.raises(InputError, match="angles are not the robot's"):
        Randomiser(mujoco.MjModel.from_xml_path(str(theirs)), profile).apply()
    converted, trainer = (api.export(profile, to, model=theirs, out=tmp_path).out for to in ("mjcf", "mjlab"))
    assert other_frames(converted, ranges=all_ranges(profile)) == other_frames(theirs, ranges=trainer) == []
    assert other_frames(converted, ranges=trainer)  # It would convert the model a second time.


def test_payload_body_of_our_own_model_is_no_finding(profiles, tmp_path):
    profile = load_profile(profiles["so101"]).model_copy(update={"payload": 0.04})
    (tmp_path / "model.xml").write_text(model_spec(profile).to_xml())
    assert api.audit(tmp_path / "model.xml", ranges=all_ranges(profile), profile=profile, samples=30).findings == []


def test_measured_robot_outside_the_draws_is_found(profiles, tmp_path):
    profile = load_profile(profiles["so101"])
    model = api.export(profile, "mjcf", out=tmp_path).out

    def too_strong(model, rng):
        Randomiser(model, profile).apply(rng)
        model.actuator_forcerange[2] *= 2

    (finding,) = api.audit(model, function=too_strong, profile=profile, samples=30).findings
    assert (finding.code, finding.parameter, finding.targets) == ("outside_range", "torque_limit", ["elbow_flex"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_trainer", "--python"),
        ("def other(model, rng): pass", "no function domain_randomize"),
        ("def domain_randomize(model, rng):\n    1 / 0", "at line 2: ZeroDivisionError"),
    ],
)
def test_function_that_cannot_run_is_bad_input(cli, tmp_path, source, message):
    (tmp_path / "f.py").write_text(source)
    assert message in cli("audit", "--model", walker(tmp_path), "--function", tmp_path / "f.py", status=2).stderr


def test_file_given_as_ranges_is_never_run(cli, tmp_path):
    (tmp_path / "f.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    cli("audit", "--model", walker(tmp_path), "--ranges", tmp_path / "f.py", status=2)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("field", "index", "value", "finding"),
    [
        ("actuator_delay", 0, 0.011, ("no_effect", "delay", "hip")),
        ("actuator_delay", 0, -0.001, ("negative_value", "delay", "hip")),
        ("body_inertia", 2, -1, ("negative_value", "body_inertia", "trunk")),
        ("geom_friction", 2, -1, ("negative_value", "geom_friction", "floor")),
        ("body_mass", 2, np.nan, ("negative_mass", "mass", "trunk")),
    ],
)
def test_draws_that_mujoco_takes_without_complaint_are_found(tmp_path, field, index, value, finding):
    path = walker(tmp_path)
    path.write_text(path.read_text().replace('kp="10"', 'kp="10" nsample="5"'))

    def randomise(model, rng):
        getattr(model, field)[index] = value

    assert finding in found(api.audit(path, function=randomise, samples=20).model_dump()["findings"])


def test_actuators_own_damping_and_armature_count(tmp_path):
    path = walker(tmp_path)
    path.write_text(path.read_text().replace('kp="10"', 'kp="10" damping="2" armature="0.5"'))
    spreads = {one.parameter: one.low for one in api.audit(path, function=lambda model, rng: None, samples=20).spreads}
    assert (spreads["damping"], spreads["armature"]) == pytest.approx((3, 0.53))


def test_laws_ranges_are_drawn_under_the_duty_cap(profiles, tmp_path):
    profile = load_profile(profiles["so101"])
    model = api.export(profile, "mjcf", out=tmp_path).out
    options = {"ranges": all_ranges(profile), "form": "law", "samples": 40}
    result = api.audit(model, profile=profile, **options)
    assert result.findings == []
    assert api.audit(model, **options).spreads == result.spreads  # The robot's own caps.
