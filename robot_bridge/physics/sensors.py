"""The IMU, the foot switches and what an onlooker would see, as MuJoCo sensors."""

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

PREFIX = "body_sensor:"
SITE, GEOM = mujoco.mjtObj.mjOBJ_SITE, mujoco.mjtObj.mjOBJ_GEOM
Sensor = mujoco.mjtSensor


def find_feet(spec: mujoco.MjSpec, robot: Robot) -> list[mujoco.MjsGeom]:
    """For each foot, the colliding geom that has its name, or else whose name starts with it."""
    solid = sorted((geom for geom in spec.geoms if geom.contype or geom.conaffinity), key=lambda geom: len(geom.name))
    feet = [next((geom for geom in solid if geom.name.startswith(name)), None) for name in robot.foot_geoms]
    if None in feet:
        raise InputError(f"the model lacks a foot.\nName the soles' collision geoms {', '.join(robot.foot_geoms)}.")
    return feet


def add_body_sensors(spec: mujoco.MjSpec, robot: Robot) -> None:
    def add(name: str, kind: mujoco.mjtSensor, on: mujoco.mjtObj, target: str, **more: object) -> None:
        spec.add_sensor(name=PREFIX + name, type=kind, objtype=on, objname=target, **more)

    for site in (robot.imu_site, robot.tip_site):
        if site and spec.site(site) is None:
            raise InputError(f"the model has no site {site!r}.\nAdd one, as in {robot.mjcf}.")
    if robot.imu_site:
        add("gyro", Sensor.mjSENS_GYRO, SITE, robot.imu_site)
        add("accelerometer", Sensor.mjSENS_ACCELEROMETER, SITE, robot.imu_site)
        add("orientation", Sensor.mjSENS_FRAMEQUAT, SITE, robot.imu_site)
    if robot.tip_site:
        add("tip", Sensor.mjSENS_FRAMEPOS, SITE, robot.tip_site)
    for index, foot in enumerate(find_feet(spec, robot)):
        add(f"feet:{index}", Sensor.mjSENS_FRAMEPOS, GEOM, foot.name)
        add(f"contacts:{index}", Sensor.mjSENS_CONTACT, GEOM, foot.name, intprm=[1, 0, 1])  # One count of contacts.


class BodySensors:
    """Picks signals out of `sensordata`, shape (..., width). Those that the robot lacks are left out."""

    def __init__(self, model: mujoco.MjModel) -> None:
        columns: dict[str, list[int]] = {}
        for sensor in map(model.sensor, range(model.nsensor)):
            if sensor.name.startswith(PREFIX):
                columns.setdefault(sensor.name.split(":")[1], []).extend(sensor.adr[0] + np.arange(sensor.dim[0]))
        self._columns = {name: np.array(indices) for name, indices in columns.items()}

    def signals(self, sensordata: Array) -> dict[str, Array]:
        """gyro, accelerometer, orientation, tip, feet (x, y, z of each in turn) and contacts (a count a foot)."""
        return {name: sensordata[..., columns] for name, columns in self._columns.items()}

    def read(self, sensordata: Array) -> dict[str, Array]:
        """A State's `gyro`, `accelerometer`, `gravity` and `contacts`."""
        signals = self.signals(sensordata)
        readings: dict[str, Array] = {name: signals[name] for name in ("gyro", "accelerometer") if name in signals}
        if "orientation" in signals:
            readings["gravity"] = gravity_in_frame(signals["orientation"])
        if "contacts" in signals:
            readings["contacts"] = np.minimum(signals["contacts"], 1.0)
        return readings


def gravity_in_frame(quaternion: Array) -> Array:
    w, x, y, z = np.moveaxis(quaternion, -1, 0)
    return np.stack([2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1], axis=-1)


def heading_of(quaternion: Array) -> Array:
    """The angle of the frame's x axis about the vertical."""
    w, x, y, z = np.moveaxis(quaternion, -1, 0)
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
