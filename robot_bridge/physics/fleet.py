"""A batch of robots as a control loop meets them: readings out, goals in, with each unit's own latency."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import mujoco
import numpy as np
from mujoco.batch import Batch

from robot_bridge.errors import InputError
from robot_bridge.physics.plants import Plants
from robot_bridge.physics.scene import FLOOR, PAYLOAD, Scene, find_joints, scene_spec, shaft_name
from robot_bridge.physics.sensors import add_body_sensors, find_feet
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.variants import FULL_DUTY
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.types import Array, StrPath

SOLVER_ITERATIONS, LINE_SEARCH_ITERATIONS = 100, 50
AT_LIMIT = 0.99


class Efforts(NamedTuple):
    """Each of shape (robots, physics steps, joints)."""

    torque: Array  # The motor's, before damping and friction: what `forcerange` caps.
    shaft_torque: Array  # What is left for the link.
    saturated: Array


class Fleet(Protocol):
    batch: Batch
    model: mujoco.MjModel
    timestep: float

    @property
    def angles(self) -> Array: ...

    def reset(self, position: Array) -> None: ...

    def readings(self) -> dict[str, Array]:
        """`position` and `speed` as the servos report them, and anything else that they report."""

    def drive(self, goal: Array, steps: int) -> Efforts:
        """Send `goal`, shape (robots, joints), and take `steps` physics steps."""


class LawFleet(Plants):
    """Robots under the servo law."""

    def __init__(self, spec: mujoco.MjSpec, units: Sequence[RobotParams], threads: int = 1) -> None:
        # The firmware's profile does not care when a goal comes, so a late goal equals a late setpoint.
        late = [replace(u, servos={**u.servos, "delay": u.servos["delay"] + u.world["loop_latency"]}) for u in units]
        super().__init__(spec, late, threads=threads)
        first = self.model.sensor(shaft_name(self.robot.joint_names[0])).adr[0]
        self._shaft_torque = self.batch.bind("sensordata")[:, first + 2 :: 3]  # Those sensors come last, in order.

    def readings(self) -> dict[str, Array]:
        """The law last read the encoders a step ago, so they are read afresh, as the emulator does."""
        servos, slack = self.servos, self.servos["backlash"] / 2
        moved = self.batch.bind("qvel")[:, self.dof_index] * self.timestep
        shaft = self.angles + servos["zero_offset"] + np.clip(servos["play"] - moved, -slack, slack)
        position = np.round(shaft / RADIANS_PER_COUNT) * RADIANS_PER_COUNT
        return {"position": position} | {name: servos[name].copy() for name in ("speed", "duty", "voltage")}

    def drive(self, goal: Array, steps: int) -> Efforts:
        servos = self.servos
        servos["goal"] = goal
        torque, voltage = servos["torque"], servos["voltage"]
        torques, voltages, shafts = np.empty((3, steps, *goal.shape), np.float32)
        for step in range(steps):
            self.step()
            torques[step], voltages[step], shafts[step] = torque, voltage, self._shaft_torque
        limit = servos["torque_limit"] * np.minimum(servos["duty_cap"] / FULL_DUTY, 1.0)
        saturated = np.abs(torques) >= voltages * (AT_LIMIT * limit / servos["reference_voltage"]).astype(np.float32)
        return Efforts(*(signal.swapaxes(0, 1) for signal in (torques, shafts, saturated)))


def fleet_spec(robot: Robot, scene: Scene = "ground", mjcf: StrPath | None = None) -> mujoco.MjSpec:
    """The scene with a converged solver, the robot's sensors, a floor that sets the friction and room for a payload."""
    _keep_no_log_file()
    spec = scene_spec(robot, scene, mjcf)
    if robot.kind == "legged" and scene == "ground" and not _floats(spec, robot):
        raise InputError("the robot cannot move about.\nGive its trunk a free joint, as the model's first joint.")
    spec.option.iterations = max(spec.option.iterations, SOLVER_ITERATIONS)
    spec.option.ls_iterations = max(spec.option.ls_iterations, LINE_SEARCH_ITERATIONS)
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND  # One robot is one island, so do not search.
    for sensor in list(spec.sensors):
        spec.delete(sensor)
    add_body_sensors(spec, robot)
    if robot.foot_geoms:
        _let_floor_set_friction(spec, robot)
    if mjcf and spec.body(PAYLOAD) is None:
        _add_payload(spec, robot)
    return spec


def _keep_no_log_file() -> None:
    """MuJoCo would note each run that diverges in the working folder, though the results list them as faults."""
    config = mujoco.MjLogConfig.get()
    if config.logto_file and config.logfile == "MUJOCO_LOG.TXT":
        config.logto_file = False
        config.set()


def _floats(spec: mujoco.MjSpec, robot: Robot) -> bool:
    leg, first = find_joints(spec, robot)[0], spec.joints[0]
    return first.type == mujoco.mjtJoint.mjJNT_FREE and leg.name in [j.name for j in first.parent.find_all("joint")]


def _let_floor_set_friction(spec: mujoco.MjSpec, robot: Robot) -> None:
    """MuJoCo takes the larger of two equal geoms' frictions, so a grippy foot would hide a slippery floor."""
    grounds = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)
    floor = spec.geom(FLOOR) or next((geom for geom in spec.geoms if geom.type in grounds), None)
    if floor is None:
        raise InputError("the model has no floor.\nGive the scene file that includes the robot.")
    if floor.name != FLOOR:
        for pair in spec.pairs:
            pair.geomname1, pair.geomname2 = (FLOOR if n == floor.name else n for n in (pair.geomname1, pair.geomname2))
        floor.name = FLOOR
    for foot in find_feet(spec, robot):
        if foot.priority >= floor.priority:
            floor.friction[0] = max(foot.friction[0], floor.friction[0] if foot.priority == floor.priority else 0)
            foot.priority, foot.friction[0] = floor.priority, 0


def _add_payload(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Carry it where our own model does, if the model has that link."""
    own_spec = scene_spec(robot)
    own = own_spec.body(PAYLOAD)
    if own is not None and (link := spec.body(own.parent.name)) is not None:
        link.add_body(
            name=PAYLOAD, pos=own.pos, ipos=own.ipos, mass=own.mass, inertia=own.inertia, explicitinertial=True
        )
