"""The file for plain MuJoCo, against our own simulator; and ranges on their way to every export."""

import ast
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from robot_bridge import api
from robot_bridge.errors import InputError
from robot_bridge.evaluate.population import load_population
from robot_bridge.export.randomiser import Randomiser
from robot_bridge.export.trainers import read_exported
from robot_bridge.outputs import write_result
from robot_bridge.physics.scene import closed_loop_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.profile import Estimate, load_profile
from robot_bridge.profile.ranges import Ranges, all_ranges
from robot_bridge.profile.sampling import Range, draw_units
from tests.export.test_trainers import tables
from tests.frames.disguise import disguised, random_frame

WORLD = {"com_x": 0.01, "com_y": -0.02, "imu_roll": 0.05, "imu_pitch": -0.16, "imu_delay": 0.012, "gyro_bias_y": 0.1}
WORLD |= {"accelerometer_bias_x": 0.4, "slope": -0.03, "side_slope": 0.02}


def exported(profile, **options):
    names = {}
    exec(api.export(profile, "mujoco", out=False, **options).text, names)
    return SimpleNamespace(**names)


def started(servos, model, pose, **values):
    robot, data = servos.Servos(model), mujoco.MjData(model)
    robot.set(values)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    data.qpos[robot.places] = robot.directions * (pose - robot.drawn["zero_offset"] - robot.zeros)
    robot.reset(data)
    return robot, data


def targets(robot, tick):
    return robot.home + 0.15 * np.sin(0.4 * tick + np.arange(len(robot.joints)))


@pytest.mark.parametrize("name", ["so101", "open-duck", "pendulum"])
def test_it_reads_what_our_own_simulator_does(profiles, name):
    profile = load_profile(profiles[name]).model_copy(update={"supply_resistance": 0.3})
    if name == "open-duck":
        world = {key: Estimate(value=value, low=value, high=value, source="fitted") for key, value in WORLD.items()}
        profile = profile.model_copy(update={"world": world})
    ours = profile.description()
    sim = VectorSim(closed_loop_spec(ours), [profile.params()], loop_latency=True)
    robot, data = started(exported(profile), mujoco.MjModel.from_xml_path(str(ours.mjcf)), ours.home)
    for tick in range(20):
        sim.servos["powered"] = powered = tick < 17
        sim.send(targets(ours, tick))
        sim.step(10)
        robot.step(data, targets(ours, tick), 10, powered)
        assert_allclose(data.qpos, sim.qpos[0], atol=5e-4)
    readings, expected = robot.read(data), sim.readings()
    tolerances = {"position": 0.002, "speed": 0.08, "gyro": 0.02, "accelerometer": 0.3, "gravity": 0.001}
    assert readings.keys() == expected.keys() & tolerances.keys()
    for sensor, values in readings.items():
        assert_allclose(values, expected[sensor][0], atol=tolerances[sensor])


def test_a_model_with_other_zeros_and_directions_gives_the_robots_readings(profiles, tmp_path):
    ours, rng = load_profile(profiles["so101"]).description(), np.random.default_rng(3)
    (tmp_path / "theirs.xml").write_text(disguised(ours, random_frame(ours, rng), rng))
    paths = []
    for file in (ours.mjcf, tmp_path / "theirs.xml"):
        model = mujoco.MjModel.from_xml_path(str(file))
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT.value
        robot, data = started(exported(profiles["so101"], model=file), model, ours.home)
        paths.append([robot.step(data, targets(ours, tick), 10) or robot.read(data)["position"] for tick in range(15)])
    assert (robot.directions < 0).any()
    assert_allclose(*paths, atol=0.004)


def test_draws_do_not_compound_and_soles_ride_on_bumps(profiles):
    servos, ours = exported(profiles["open-duck"]), load_profile(profiles["open-duck"]).description()
    model = mujoco.MjModel.from_xml_path(str(ours.mjcf))
    robot, data = started(servos, model, ours.home, floor_roughness=0.01)
    robot.bumps.heights[:] = 0.01
    robot.step(data, ours.home, 150)
    flat, level = started(servos, mujoco.MjModel.from_xml_path(str(ours.mjcf)), ours.home)
    flat.step(level, ours.home, 150)
    assert data.qpos[2] - level.qpos[2] == pytest.approx(0.01, abs=0.001)
    for seed in range(3):
        robot.randomize(seed)
    assert not np.allclose(model.body_mass, flat.model.body_mass) and model.opt.gravity[0]
    with pytest.raises(ValueError, match=r"Call reset\(data\) first"):
        robot.step(data, ours.home)
    robot.set({})
    for field in ("body_mass", "body_ipos", "body_inertia", "geom_pos", "geom_friction", "dof_armature"):
        assert_allclose(getattr(model, field), getattr(flat.model, field))


def test_it_imports_only_numpy_and_mujoco_and_audit_reads_it(profiles, tmp_path):
    result = api.export(profiles["so101"], "mujoco", out=tmp_path)
    imports = [node for node in ast.walk(ast.parse(result.text)) if isinstance(node, ast.Import | ast.ImportFrom)]
    modules = {getattr(node, "module", node.names[0].name) for node in imports}
    assert modules == {"math", "statistics", "types", "typing", "mujoco", "numpy"}
    model = load_profile(profiles["so101"]).description().mjcf
    assert api.audit(model, ranges=result.out, profile=profiles["so101"], samples=20).findings == []


def low_supply(profile):
    """Only the supply varies, as `compare` proposes it: from the profile's down to two thirds."""
    volts = profile.supply_voltage
    entry = Range(parameter="voltage", centre=volts, low=volts * 2 / 3, high=volts)
    return Ranges(robot=profile.robot, forms=dict.fromkeys(("law", "mjcf", "portable"), (entry,)))


def test_a_proposed_voltage_weakens_all_motors_together_wherever_it_goes(profiles, tmp_path):
    profile = load_profile(profiles["so101"])
    ranges = low_supply(profile)
    servos = tables(profile, ranges=ranges)
    drawn = servos.draw(np.random.default_rng(0).standard_normal((200, servos.NORMALS)))
    shares = [np.hstack([drawn[name] / servos.CENTRE[name] for name in ("stiffness", "torque_limit")])]

    file = api.export(profile, "mjcf", ranges=ranges, out=tmp_path).out
    model = mujoco.MjModel.from_xml_path(file)
    randomiser, nominal = (
        Randomiser(model, ranges),
        np.r_[model.actuator_gainprm[:, 0], model.actuator_forcerange[:, 1]],
    )
    rows = [
        randomiser.apply(seed) and np.r_[model.actuator_gainprm[:, 0], model.actuator_forcerange[:, 1]]
        for seed in range(60)
    ]
    shares.append(rows / nominal)

    population = load_population(model=file, ranges=ranges)
    robots = draw_units(population.nominal, population.ranges, 60)
    shares.append([np.r_[params.servos["stiffness"], params.servos["torque_limit"]] for params in robots] / nominal)
    for share in shares:
        assert np.ptp(share, axis=1).max() < 0.01
        assert (share.min(), share.max()) == pytest.approx((2 / 3, 1), abs=0.03)
    whole = exported(profile, ranges=ranges)
    assert whole.LOW["voltage"] == pytest.approx(profile.supply_voltage * 2 / 3, 1e-5)


@pytest.mark.parametrize("target", ["mujoco", "playground", "mjlab", "isaaclab", "mjcf"])
def test_a_stated_range_reaches_every_export(cli, profiles, tmp_path, target):
    ranges = all_ranges(load_profile(profiles["open-duck"]))
    weak = Range(parameter="torque_limit", centre=1.6, low=1.4, high=1.9)
    late = Range(parameter="loop_latency", centre=0.004, low=0, high=0.09)
    forms = {form: (*entries, weak, late) for form, entries in ranges.forms.items()}
    file = write_result(tmp_path / "proposed.json", ranges.model_copy(update={"forms": forms}))
    cli("export", profiles["open-duck"], "--to", target, "--ranges", file, "--out", tmp_path / "out")
    (written,) = (tmp_path / "out").iterdir()
    if target == "mjcf":
        model = mujoco.MjModel.from_xml_path(str(written))
        assert_allclose(model.actuator_forcerange[:, 1], 1.6)
        assert (model.actuator_history[:, 0] * model.opt.timestep > 0.09).all()
        return
    rows = read_exported(written).ranges.forms["law"]
    assert [(row.low, row.high) for row in rows if row.parameter == "torque_limit"] == [(1.4, 1.9)] * 14
    highs = {row.parameter: row.high for row in rows}
    assert (highs["loop_latency"], highs["push"], highs["floor_roughness"]) == (0.09, 1, 0.01)


def test_ranges_of_another_robot_form_joint_or_supply_are_refused(profiles):
    arm = load_profile(profiles["so101"])
    strange = Range(parameter="friction", target="knee", centre=1, low=1, high=1)
    for ranges, message in (
        (all_ranges(load_profile(profiles["open-duck"])), "not those of the SO-101"),
        (Ranges(robot="so101", forms={"mjcf": ()}), "needs ranges for the full servo model"),
        (Ranges(robot="so101", forms={"law": (strange,)}), "friction of 'knee'"),
        (Ranges(robot="so101", forms={"law": ()}, supply_voltage=25), "hold at 25 V"),
    ):
        with pytest.raises(InputError, match=message):
            api.export(arm, "mujoco", ranges=ranges, out=False)


def test_training_and_evaluate_write_one_draw_alike_where_actuators_have_damping_of_their_own(profiles, tmp_path):
    profile = load_profile(profiles["pendulum"])
    spec = mujoco.MjSpec.from_file(str(profile.description().mjcf))
    spec.actuators[0].biasprm[2], spec.actuators[0].damping[0], spec.actuators[0].armature = -0.3, 0.2, 0.01
    (file := tmp_path / "model.xml").write_text(spec.to_xml())
    ranges = Ranges(robot=profile.robot, forms={"portable": (Range(parameter="damping", centre=1, low=2, high=2),)})
    Randomiser(trained := spec.compile(), ranges).apply()
    population = load_population(model=file, robot="pendulum", ranges=ranges)
    judged = VectorSim(population.scene(), draw_units(population.nominal, population.ranges, 1), law=False)
    for field in ("dof_damping", "dof_armature", "actuator_biasprm", "actuator_damping", "actuator_armature"):
        assert_allclose(getattr(trained, field), getattr(judged.batch.get_model(0), field))
    spec.joints[0].damping[1] = 0.1
    file.write_text(spec.to_xml())
    with pytest.raises(InputError, match="polynomial damping"):
        load_population(model=file, robot="pendulum", ranges=ranges)
