"""The emulated robot's body in MuJoCo, and what an onlooker sees of it."""

import math
from typing import Any, cast

import numpy as np

from robot_bridge.emulator.assembly import hard_stops
from robot_bridge.emulator.options import Build
from robot_bridge.errors import InputError
from robot_bridge.physics.objects import add_object
from robot_bridge.physics.scene import NO_ISLANDS, add_sensors, find_joints, raise_table, scene_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.state import FALLEN_GRAVITY_Z
from robot_bridge.servo.bank import SERVO
from robot_bridge.types import Array

LYING = (0, 0, 0.17, math.sqrt(0.5), math.sqrt(0.5), 0, 0)  # On its right side.
SETTLING_TIME = 2.0  # For a limp robot to slump as far as it will.
SETTLING_FRICTION = 0.06  # N m
CLEAR_TIME = 0.2  # Seconds apart before a touch counts as a new hit.
NEAR_REST = 0.2  # rad. A folded arm is meant to lie on the table, and against itself.
CONTACT_SIGNALS = ("table_contacts", "self_contacts")
MOTOR: Any = np.ctypeslib.as_ctypes_type(cast(Any, SERVO))


class Body:
    """One simulated robot, between physics steps as well as at them.

    Args:
        params: The robot.
        build: How it is found.
        table_height: An arm's table above the underside of its base, in m.

    Attributes:
        sim: The simulator, with this one robot in it.
        motors: The law's records as ctypes structures, whose fields are far quicker to reach than NumPy's.
        stops: Each joint's hard stops in rad, shape (joints, 2).
        fell: Whether the trunk has ever lain over.
        heading: The trunk's angle about the vertical in rad, unwrapped.
    """

    def __init__(self, params: RobotParams, build: Build, table_height: float = 0.0) -> None:
        robot = self.robot = params.robot
        if robot.kind != "legged" and (build.stand or build.lying):
            raise InputError(f"the {robot.title} is fixed to its table.\nLeave out stand and lying.")
        if build.stand and build.lying:
            raise InputError("the robot can hang on a stand or lie down, but not both.\nLeave one out.")
        spec = scene_spec(robot, "stand" if build.stand else "ground")
        self.stops = hard_stops(params)
        for joint, stops in zip(find_joints(spec, robot), self.stops, strict=True):
            joint.range, joint.limited = np.degrees(stops) if spec.compiler.degree else stops, True
        spec.option.disableflags |= NO_ISLANDS
        add_sensors(spec, robot)
        raise_table(spec, robot, table_height)
        if build.task:
            add_object(spec, robot)
        self.sim = sim = VectorSim(spec, [params])
        self._law, self._records, self._trunk = sim.law, sim.servos[0], sim.trunk
        self._qpos, self._qvel, self._sensordata = sim.qpos[0], sim.qvel[0], sim.sensordata[0]
        self.motors = list((MOTOR * len(robot.joints)).from_buffer(sim.servos.data))
        self.floats = sim.trunk is not None
        self.fell, self.heading = False, 0.0
        self._watched = {
            name: int(sim.sensors.columns[name][0]) for name in sim.sensors.columns.keys() & CONTACT_SIGNALS
        }
        self._hits, self._touched_at = dict.fromkeys(CONTACT_SIGNALS, 0), dict.fromkeys(CONTACT_SIGNALS, 0.0)
        self._lead = 0.0  # Seconds from the last physics step to the present; less than a step either way.
        start = robot.home if robot.kind == "legged" else robot.rest
        trunk = LYING if build.lying and self.floats else None
        sim.reset(start + self._records["zero_offset"], powered=False, trunk=trunk)
        self.starts_powered = self.floats and not build.lying if build.torque is None else build.torque
        if robot.kind == "arm" or build.lying or (build.stand and not self.starts_powered):
            self._settle()
        self.mark()

    def _settle(self) -> None:
        """Slump, as if helped by a hand where the gears are stiff, and start the clock afresh there."""
        sim, records = self.sim, self._records
        friction = records["friction"].copy()
        records["friction"] = friction.clip(max=SETTLING_FRICTION)
        sim.step(round(SETTLING_TIME / sim.timestep))
        trunk, play = sim.trunk.pose.copy() if sim.trunk else None, records["play"].copy()
        sim.reset(sim.angles + records["zero_offset"], powered=False, trunk=trunk)
        records["friction"], records["play"] = friction, play
        records["position"] = records["window_position"] = self.shaft_angles()

    @property
    def angles(self) -> Array:
        """The true joint angles now, in rad."""
        return self._qpos[self.sim.joints.qpos] + self._lead * self.speeds

    @property
    def speeds(self) -> Array:
        """The true joint speeds, in rad/s."""
        return self._qvel[self.sim.joints.dofs]

    @property
    def position(self) -> Array:
        """Of the trunk or the base, in the world, in m."""
        return self._trunk.position[0].copy() if self._trunk else self.sim.model.body_pos[self.sim.root_body]

    @property
    def table_hits(self) -> int:
        """How often an arm has touched its table, away from its rest pose."""
        return self._hits["table_contacts"]

    @property
    def self_hits(self) -> int:
        """How often an arm has touched itself, away from its rest pose."""
        return self._hits["self_contacts"]

    def signals(self) -> dict[str, Array]:
        """`BodySensors.signals`, now."""
        return self.sim.sensors.signals(self._sensordata)

    def imu(self) -> dict[str, Array]:
        """`gyro`, `accelerometer` and `orientation` as the chip has them, with its tilt, bias and delay."""
        imu = self.sim.imu
        return self.signals() if imu is None or imu.exact else {name: rows[0] for name, rows in imu.signals().items()}

    def extra(self) -> dict[str, Array]:
        """The readings of the MJCF's own sensors, by name."""
        return self.sim.sensors.extra(self._sensordata)

    def shaft_angles(self) -> list[float]:
        """What the encoders face now, in rad, before they round it to counts."""
        angles: list[float] = self._law.encoders(self._lead, quantised=False)[0].tolist()
        return angles

    def step_to(self, time: float) -> None:
        """Run the physics to the step that is nearest to `time`."""
        sim = self.sim
        if (count := round(time / sim.timestep) - sim.steps) > 0:
            sim.step(count)
        self._lead = time - sim.time

    def place(self, joint: int, angle: float) -> None:
        """Put a joint at `angle`, or at its stop if that comes first."""
        low, high = self.joint_range(joint)
        motor = self.motors[joint]
        self._qpos[self.sim.joints.qpos[joint]] = angle = min(max(angle, low), high)
        self._qvel[self.sim.joints.dofs[joint]] = 0
        motor.position = motor.window_position = angle + motor.zero_offset + motor.play

    def joint_range(self, joint: int) -> Array:
        """The stops in force, which can be written."""
        return self.sim.batch.expand("jnt_range")[0, self.sim.joints.ids[joint]]

    def shove(self, speed: float, bearing: float) -> None:
        """Add `speed` in m/s to a floating trunk, `bearing` radians to the left of its heading."""
        if self._trunk:
            direction = self.heading + bearing
            self._trunk.velocity[0, :2] += speed * math.cos(direction), speed * math.sin(direction)

    def observe(self, now: float) -> None:
        """Note falls, turns and hits. It is called often, so it works on plain floats."""
        if self._trunk:
            w, x, y, z = self._trunk.orientation[0].tolist()
            self.fell |= 2 * (x * x + y * y) - 1 > FALLEN_GRAVITY_Z
            yaw = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
            self.heading += math.remainder(yaw - self.heading, math.tau)
        for signal, column in self._watched.items():
            if self._sensordata[column]:
                if now - self._touched_at[signal] > CLEAR_TIME and self._away_from_rest():
                    self._hits[signal] += 1
                self._touched_at[signal] = now

    def _away_from_rest(self) -> bool:
        joints = zip(self.robot.joints, self.angles.tolist(), strict=True)
        return any(abs(angle - joint.rest) > NEAR_REST for joint, angle in joints if not joint.gripper)

    def mark(self) -> None:
        """Measure `travel` from here."""
        self._mark = self.position, self.heading

    def travel(self) -> tuple[float, float, float]:
        """Metres forward, metres to the left and radians turned, since the mark."""
        origin, heading = self._mark
        x, y, _ = self.position - origin
        cos, sin = math.cos(heading), math.sin(heading)
        return x * cos + y * sin, y * cos - x * sin, self.heading - heading

    def contacts(self) -> list[tuple[str, str]]:
        """The names of each pair of shapes that touch now."""
        geom = self.sim.model.geom
        return sorted({(geom(a).name, geom(b).name) for a, b in self.sim.batch.get_data(0).contact.geom})
