import mujoco
import numpy as np
import pytest
from pytest import approx

from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError
from robot_bridge.physics.ground import bump_at
from robot_bridge.physics.mjcf_actuators import mjcf_params
from robot_bridge.physics.scene import closed_loop_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot

DUCK = load_robot("open-duck")
EVERYTHING = {"com_x": 0.01, "imu_pitch": 0.1, "imu_delay": 0.013, "gyro_bias_z": 0.1, "loop_jitter": 0.01}
EVERYTHING |= {"slope": 0.02, "floor_roughness": 0.006}
both_actuators = pytest.mark.parametrize("law", [True, False])


def duck(law=True, **world):
    params = typical_params(DUCK) if law else mjcf_params(closed_loop_spec(DUCK), DUCK)
    for name, value in world.items():
        params = params.changed(name, value)
    return params


def ducks(*worlds, law=True):
    return VectorSim(closed_loop_spec(DUCK), [duck(law, **world) for world in worlds], law=law, loop_latency=True)


def swayed(sim, ticks=12, steps=10):
    """Each reading, shape (robots, ticks, width)."""
    rows = []
    for tick in range(ticks):
        sim.send(DUCK.home + 0.1 * np.sin(0.07 * steps * tick))
        sim.step_with_efforts(steps)
        rows.append(sim.readings())
    return {name: np.stack([row[name] for row in rows], axis=1) for name in rows[0]}


def stood(sim):
    for _ in range(40):
        sim.qvel[:] *= 0.7
        sim.step(10)
    return sim.readings()


def test_a_tilted_imu_reads_as_one_that_the_model_mounts_so():
    spec = closed_loop_spec(DUCK)
    mujoco.mju_euler2Quat(spec.site("imu").quat, np.array([0.1, -0.16, 0]), "XYZ")
    mounted = swayed(VectorSim(spec, [duck()], loop_latency=True))
    tilted = swayed(ducks({"imu_roll": 0.1, "imu_pitch": -0.16, "gyro_bias_y": 0.3, "accelerometer_bias_z": -1}))
    assert tilted["gravity"] == approx(mounted["gravity"], abs=1e-9)
    assert tilted["gyro"] == approx(mounted["gyro"] + (0, 0.3, 0), abs=1e-9)
    assert tilted["accelerometer"] == approx(mounted["accelerometer"] + (0, 0, -1), abs=1e-9)


@both_actuators
def test_a_late_imu_reads_what_a_prompt_one_did(law):
    seen = swayed(ducks({}, {"imu_delay": 0.006}, {"imu_delay": 0.005}, law=law), ticks=40, steps=1)
    for name in ("gyro", "accelerometer"):
        prompt, late, between = seen[name]
        assert late[3:] == approx(prompt[:-3]) and between[3:] == approx((prompt[:-3] + prompt[1:-2]) / 2)


def test_jitter_holds_each_goal_back_by_its_own_time():
    sim, waits = ducks({"loop_jitter": 0.012}, {}), []
    for tick in range(1, 60):
        sim.send(DUCK.home + tick * 1e-4)
        stale = [sim.step() or sim.servos["goal"][:, 0] != DUCK.home[0] + tick * 1e-4 for _ in range(10)]
        waits.append(np.sum(stale, axis=0))
    jittery, steady = np.transpose(waits) * sim.timestep
    assert not steady.any() and (jittery.min(), jittery.max()) == approx((0, 0.012))
    assert jittery.mean() == approx(0.006, abs=0.0015)


def test_a_slope_is_a_floor_that_is_tilted():
    spec, quat = closed_loop_spec(DUCK), np.zeros(4)
    mujoco.mju_euler2Quat(quat, np.array([0.03, -0.05, 0]), "XYZ")  # Rising ahead, and to the left.
    spec.geom("floor").quat = quat
    tilted, place = VectorSim(spec, [duck()]), np.zeros(3)
    mujoco.mju_rotVecQuat(place, tilted.trunk.position[0], quat)
    tilted.reset(DUCK.home, trunk=[*place, *quat])
    really = stood(tilted)
    sloped = stood(ducks({"slope": 0.05, "side_slope": 0.03}, {}))
    assert sloped["gravity"][0] == approx(really["gravity"][0], abs=0.001)
    assert sloped["gravity"][0, :2] - sloped["gravity"][1, :2] == approx((-0.06, -0.035), abs=0.02)


def test_bumps_bear_a_robot_as_a_height_field_of_their_shape_does():
    sim = ducks({"floor_roughness": 0.01}, {})
    grid = np.linspace(-0.2, 0.2, 41)
    heights = np.array([[bump_at(*((x, y) + sim._ground._origin[0]))[0] for x in grid] for y in grid])
    spec = closed_loop_spec(DUCK)
    size = (0.2, 0.2, 0.01 * np.ptp(heights), 0.1)
    spec.add_hfield(name="bumps", nrow=41, ncol=41, size=size, userdata=heights.ravel())
    floor = spec.geom("floor")
    floor.type, floor.hfieldname, floor.pos = mujoco.mjtGeom.mjGEOM_HFIELD, "bumps", (0, 0, 0.01 * heights.min())
    field = VectorSim(spec, [duck()])
    field.trunk.position[:, 2] += 0.01
    (bumpy, flat), (real,) = stood(sim)["gravity"], stood(field)["gravity"]
    assert np.linalg.norm(bumpy - real) < 0.5 * np.linalg.norm(flat - real)
    assert sim.trunk.position[0, 2] == approx(field.trunk.position[0, 2], abs=0.002)


def test_the_centre_of_mass_moves_on_the_trunk_and_back():
    sim = ducks({"com_x": 0.02, "com_z": -0.01})
    trunk = sim.model.body("trunk_assembly")
    assert sim.batch.get_model(0).body_ipos[trunk.id] - trunk.ipos == approx((0.02, 0, -0.01))
    sim.set_params([duck()])
    assert sim.batch.get_model(0).body_ipos[trunk.id] == approx(trunk.ipos)


@both_actuators
def test_no_robot_feels_its_neighbours_world_or_its_own_last_one(law):
    flawed, plain = swayed(ducks(EVERYTHING, law=law)), swayed(ducks({}, law=law))
    sim = ducks({}, EVERYTHING, law=law)
    sim.set_params([duck(law, **EVERYTHING), duck(law)])
    sim.reset(DUCK.home)
    for name, (first, second) in swayed(sim).items():
        assert first == approx(flawed[name][0], abs=1e-7) and second == approx(plain[name][0], abs=1e-7)


def test_the_emulated_chip_and_host_have_them_too():
    emulator = Emulator.from_url("sim://open-duck?stand=1&imu_pitch=-0.16&gyro_bias_z=0.5&loop_jitter=0.01")
    emulator.i2c.write_byte_data(DUCK.imu_address, 0x3D, 0x0C)
    emulator.wait(0.05)
    gyro, up = (
        np.frombuffer(bytes(emulator.i2c.read_i2c_block_data(DUCK.imu_address, register, 6)), "<i2")
        for register in (0x14, 0x2E)
    )
    assert np.radians(gyro[2] / 16) == approx(0.5, abs=0.003)
    assert np.arctan2(up[1], up[2]) == approx(-0.16, abs=0.003)  # Until it is remapped, the chip's y points back.
    latencies = [emulator.loop_latency() for _ in range(200)]
    assert (min(latencies), max(latencies)) == approx((0.004, 0.014), abs=0.0005)
    with pytest.raises(InputError, match="slope has no effect on the SO-101"):
        Emulator.from_url("sim://so101?slope=0.1")
