"""The emulated robot's body in MuJoCo, and what an onlooker sees of it."""

import math
from typing import Any, cast

import mujoco
import numpy as np

from robot_bridge.emulator.assembly import hard_stops
from robot_bridge.emulator.options import Build
from robot_bridge.errors import InputError
from robot_bridge.physics.plants import Plants
from robot_bridge.physics.scene import FLOOR, find_joints, scene_spec
from robot_bridge.physics.sensors import BodySensors, add_body_sensors
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.servo.bank import SERVO
from robot_bridge.types import Array

TABLE_SENSOR = "table_contacts"
FALLEN_COSINE = 0.5  # Of the trunk's tilt.
LYING = (0, 0, 0.17, math.sqrt(0.5), math.sqrt(0.5), 0, 0)  # On its right side.
SETTLING_TIME = 2.0  # For a limp robot to slump as far as it will.
SETTLING_FRICTION = 0.06  # N m
CLEAR_TIME = 0.2  # Seconds off the table before a touch counts as a new hit.
NEAR_REST = 0.2  # rad. A folded arm is meant to lie on the table.
MOTOR: Any = np.ctypeslib.as_ctypes_type(cast(Any, SERVO))


class Body:
    """`motors` are the law's records as ctypes structures, whose fields are far quicker to reach than NumPy's."""

    def __init__(self, unit: RobotParams, build: Build) -> None:
        robot = unit.robot
        if robot.kind != "legged" and (build.stand or build.lying):
            raise InputError(f"the {robot.title} is fixed to its table.\nLeave out stand and lying.")
        if build.stand and build.lying:
            raise InputError("the robot can hang on a stand or lie down, but not both.\nLeave one out.")
        spec = scene_spec(robot, "stand" if build.stand else "ground")
        self.stops = hard_stops(unit)
        for joint, stops in zip(find_joints(spec, robot), self.stops, strict=True):
            joint.range, joint.limited = np.degrees(stops) if spec.compiler.degree else stops, True
        add_body_sensors(spec, robot)
        has_table = robot.kind == "arm" and spec.geom(FLOOR) is not None
        if has_table:
            contact, geom = mujoco.mjtSensor.mjSENS_CONTACT, mujoco.mjtObj.mjOBJ_GEOM
            spec.add_sensor(name=TABLE_SENSOR, type=contact, objtype=geom, objname=FLOOR, intprm=[1, 0, 1])
        self.plants = plants = Plants(spec, [unit])
        self.motors = list((MOTOR * len(robot.joints)).from_buffer(plants.servos.data))
        self.sensors = BodySensors(plants.model)
        self.sensordata = plants.batch.bind("sensordata")[0]
        self._qpos, self._qvel = plants.batch.bind("qpos")[0], plants.batch.bind("qvel")[0]
        self._records = plants.servos[0]
        self._table = int(plants.model.sensor(TABLE_SENSOR).adr[0]) if has_table else None
        self.floats = plants.model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE
        self.fell, self.table_hits, self.heading = False, 0, 0.0
        self._touched_at = 0.0
        self._lead = 0.0  # Seconds from the last physics step to the present; less than a step either way.
        start = robot.home if robot.kind == "legged" else robot.rest
        base = np.array(LYING) if build.lying and self.floats else None
        plants.reset(start + self._records["zero_offset"], powered=False, base=base)
        self.starts_powered = self.floats and not build.lying if build.torque is None else build.torque
        if robot.kind == "arm" or build.lying or (build.stand and not self.starts_powered):
            self._settle()
        self.mark()

    def _settle(self) -> None:
        """Slump, as if helped by a hand where the gears are stiff, and start the clock afresh there."""
        plants, records = self.plants, self._records
        friction = records["friction"].copy()
        records["friction"] = friction.clip(max=SETTLING_FRICTION)
        plants.step(round(SETTLING_TIME / plants.timestep))
        base, play = self._qpos[:7].copy() if self.floats else None, records["play"].copy()
        plants.reset(plants.angles[0] + records["zero_offset"], powered=False, base=base)
        records["friction"], records["play"] = friction, play
        records["position"] = records["window_position"] = self.shaft_angles()

    @property
    def angles(self) -> Array:
        return self._qpos[self.plants.qpos_index] + self._lead * self.speeds

    @property
    def speeds(self) -> Array:
        return self._qvel[self.plants.dof_index]

    def signals(self) -> dict[str, Array]:
        return self.sensors.signals(self.sensordata)

    def shaft_angles(self) -> list[float]:
        """What the encoders face now, before their steps. The law's `play` is a step old, so it is brought along."""
        age, angles = self.plants.timestep + self._lead, []
        for motor, angle, speed in zip(self.motors, self.angles.tolist(), self.speeds.tolist(), strict=True):
            play, slack = motor.play - speed * age, motor.backlash / 2
            angles.append(angle + motor.zero_offset + (slack if play > slack else -slack if play < -slack else play))
        return angles

    def step_to(self, time: float) -> None:
        plants = self.plants
        if (count := round(time / plants.timestep) - plants.steps) > 0:
            plants.step(count)
        self._lead = time - plants.time

    def place(self, joint: int, angle: float) -> None:
        """Put a joint at `angle`, or at its stop if that comes first."""
        low, high = self.joint_range(joint)
        motor = self.motors[joint]
        self._qpos[self.plants.qpos_index[joint]] = angle = min(max(angle, low), high)
        self._qvel[self.plants.dof_index[joint]] = 0
        motor.position = motor.window_position = angle + motor.zero_offset + motor.play

    def joint_range(self, joint: int) -> Array:
        """The stops in force, which can be written."""
        model = self.plants.model
        return self.plants.batch.expand("jnt_range")[0, model.dof_jntid[self.plants.dof_index[joint]]]

    def shove(self, speed: float, bearing: float) -> None:
        """Add `speed` to a floating trunk, `bearing` radians to the left of its heading."""
        if self.floats:
            self._qvel[:2] += speed * math.cos(self.heading + bearing), speed * math.sin(self.heading + bearing)

    def observe(self, now: float) -> None:
        if self.floats:
            w, x, y, z = self._qpos[3:7].tolist()
            self.fell |= 1 - 2 * (x * x + y * y) < FALLEN_COSINE
            yaw = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
            self.heading += math.remainder(yaw - self.heading, math.tau)
        if self._table is not None and self.sensordata[self._table]:
            if now - self._touched_at > CLEAR_TIME:
                self.table_hits += self._away_from_rest()
            self._touched_at = now

    def _away_from_rest(self) -> bool:
        joints = zip(self.plants.robot.joints, self.angles.tolist(), strict=True)
        return any(abs(angle - joint.rest) > NEAR_REST for joint, angle in joints if not joint.gripper)

    @property
    def position(self) -> Array:
        return self._qpos[:3].copy() if self.floats else self.plants.model.body_pos[1]

    def mark(self) -> None:
        self._mark = self.position, self.heading

    def travel(self) -> tuple[float, float, float]:
        """Metres forward, metres to the left and radians turned, since the mark."""
        origin, heading = self._mark
        x, y, _ = self.position - origin
        cos, sin = math.cos(heading), math.sin(heading)
        return x * cos + y * sin, y * cos - x * sin, self.heading - heading

    def contacts(self) -> list[tuple[str, str]]:
        geom = self.plants.model.geom
        return sorted({(geom(a).name, geom(b).name) for a, b in self.plants.batch.get_data(0).contact.geom})
