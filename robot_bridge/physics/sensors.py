"""The IMU, the foot switches and what an onlooker would see, as MuJoCo sensors."""

from collections.abc import Mapping

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

PREFIX = "robot_bridge:"  # Marks our own sensors. Any other that has a name is the user's.
SITE, GEOM, SUBTREE = mujoco.mjtObj.mjOBJ_SITE, mujoco.mjtObj.mjOBJ_GEOM, mujoco.mjtObj.mjOBJ_XBODY
COUNT_CONTACTS = [1, 0, 1]  # A contact sensor's parameters for giving just the number of contacts.
SHAFT = "shaft"  # The servo law's own torque sensors.
Sensor = mujoco.mjtSensor


def find_feet(spec: mujoco.MjSpec, robot: Robot) -> list[mujoco.MjsGeom]:
    """For each foot, the colliding geom that has its name, or else whose name starts with it."""
    solid = sorted((geom for geom in spec.geoms if geom.contype or geom.conaffinity), key=lambda geom: len(geom.name))
    feet = [next((geom for geom in solid if geom.name.startswith(name)), None) for name in robot.foot_geoms]
    if None in feet:
        raise InputError(f"the model lacks a foot.\nName the soles' collision geoms {', '.join(robot.foot_geoms)}.")
    return feet


def add_body_sensors(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Add the IMU, the tip and the feet, where the robot's description names them."""
    for site in (robot.imu_site, robot.tip_site):
        if site and spec.site(site) is None:
            raise InputError(f"the model has no site {site!r}.\nAdd one, as in {robot.mjcf}.")
    if robot.imu_site:
        add_sensor(spec, "gyro", Sensor.mjSENS_GYRO, SITE, robot.imu_site)
        add_sensor(spec, "accelerometer", Sensor.mjSENS_ACCELEROMETER, SITE, robot.imu_site)
        add_sensor(spec, "orientation", Sensor.mjSENS_FRAMEQUAT, SITE, robot.imu_site)
    if robot.tip_site:
        add_sensor(spec, "tip", Sensor.mjSENS_FRAMEPOS, SITE, robot.tip_site)
    for index, foot in enumerate(find_feet(spec, robot)):
        add_sensor(spec, f"feet:{index}", Sensor.mjSENS_FRAMEPOS, GEOM, foot.name)
        add_sensor(spec, f"contacts:{index}", Sensor.mjSENS_CONTACT, GEOM, foot.name, intprm=COUNT_CONTACTS)


def add_contact_sensors(spec: mujoco.MjSpec, base: mujoco.MjsBody, table: mujoco.MjsGeom | None) -> None:
    """Count the contacts of the arm that stands on `base` with itself and with its table. Objects do not count."""
    with_arm = {"reftype": SUBTREE, "refname": base.name, "intprm": COUNT_CONTACTS}
    add_sensor(spec, "self_contacts", Sensor.mjSENS_CONTACT, SUBTREE, base.name, **with_arm)
    if table is not None:
        add_sensor(spec, "table_contacts", Sensor.mjSENS_CONTACT, GEOM, table.name, **with_arm)


def add_sensor(
    spec: mujoco.MjSpec, signal: str, kind: mujoco.mjtSensor, on: mujoco.mjtObj, target: str, **more: object
) -> None:
    """Add a sensor of our own. Those named `signal:0`, `signal:1` and so on are read as one signal."""
    spec.add_sensor(name=PREFIX + signal, type=kind, objtype=on, objname=target, **more)


class BodySensors:
    """Picks signals out of a model's `sensordata`, shape (..., width). Those that the model lacks are left out.

    Attributes:
        columns: Where each of our own signals lies in `sensordata`.
        soles: The IDs of the feet's geoms.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        own: dict[str, list[int]] = {}
        self._users: dict[str, Array] = {}
        for sensor in map(model.sensor, range(model.nsensor)):
            columns = sensor.adr[0] + np.arange(sensor.dim[0])
            if sensor.name.startswith(PREFIX):
                own.setdefault(sensor.name.split(":")[1], []).extend(columns)
            elif sensor.name:
                self._users[sensor.name] = columns
        self.columns = {name: np.array(indices) for name, indices in own.items() if name != SHAFT}
        self.soles = model.sensor_objid[np.isin(model.sensor_adr, own.get("feet", []))]

    def signals(self, sensordata: Array) -> dict[str, Array]:
        """Our own signals, by name.

        They are `gyro`, `accelerometer`, `orientation`, `tip`, `feet` (x, y and z of each in turn), and counts of
        contacts: `contacts` (one for each foot), `table_contacts` and `self_contacts`.
        """
        return {name: sensordata[..., columns] for name, columns in self.columns.items()}

    def extra(self, sensordata: Array) -> dict[str, Array]:
        """A State's `extra`: the readings of the MJCF's own named sensors."""
        return {name: sensordata[..., columns] for name, columns in self._users.items()}

    def read(self, sensordata: Array, imu: Mapping[str, Array] | None = None) -> dict[str, Array]:
        """A State's `gyro`, `accelerometer`, `gravity` and `contacts`. Signals in `imu` replace the true ones."""
        signals = {**self.signals(sensordata), **(imu or {})}
        readings: dict[str, Array] = {name: signals[name] for name in ("gyro", "accelerometer") if name in signals}
        if "orientation" in signals:
            readings["gravity"] = gravity_in_frame(signals["orientation"])
        if "contacts" in signals:
            readings["contacts"] = np.minimum(signals["contacts"], 1.0)
        return readings


def gravity_in_frame(quaternion: Array) -> Array:
    """The direction of gravity as a unit vector, in the frame that has this orientation."""
    w, x, y, z = quaternion.T
    return np.array([2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1]).T


def heading_of(quaternion: Array) -> Array:
    """The angle of the frame's x axis about the vertical."""
    w, x, y, z = quaternion.T
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)).T
