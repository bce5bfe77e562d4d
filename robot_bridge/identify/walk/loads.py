"""What the links and the floor ask of a walking robot's joints, along the motion that it measured.

The encoders and the IMU give each link's acceleration, and so the push that the floor must have supplied. With one foot
down, that settles every joint's load. With two, the legs may also strain against each other by an unknown amount.
"""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch

from robot_bridge.identify.fit.priors import Key
from robot_bridge.physics.scene import PAYLOAD, find_joints, scene_spec
from robot_bridge.physics.sensors import find_feet
from robot_bridge.profile.parameters import MASS
from robot_bridge.robot.description import Robot
from robot_bridge.robot.mjcf import compile_spec
from robot_bridge.types import Array

FOOT_WRENCH = 8, 8, 20, 0.3, 0.6, 0.2  # σ of the floor's force in N and torque in N m. Derived: weight and sole.
BESIDE_CONTACT = 0.5  # Share of that on the rows beside a contact, since the switch is read once a tick. Tuned.
BODY_NOISE = 0.7, 0.7, 0.7, 0.04, 0.04, 0.04  # σ of what the IMU says the floor supplied, in N and N m. Tuned.
JOLT = 2.0  # m/s² of bend in the accelerometer's trace, from which that grows in proportion. Tuned.
IMU_DELAYS = tuple(0.005 * step for step in range(-2, 21))  # s that are tried. Judgement.
NUDGE = 0.005  # rad, m, s or m/s²: small enough for a slope.
TRUNK_SHIFTS = ("com_x", "com_y", "com_z")
IMU_TURNS = ("imu_roll", "imu_pitch")
IMU_BIASES = ("accelerometer_bias_x", "accelerometer_bias_y", "accelerometer_bias_z")
IMU_LAG = "imu_lag"  # What is left of the IMU's delay, once the best of IMU_DELAYS is taken out.
WRENCH = 6  # A force and a torque.


class BodySignals(NamedTuple):
    """What a walker sensed of its trunk and feet. Each has a row for every row of its log."""

    gyro: Array
    accelerometer: Array
    gravity: Array
    contacts: Array


class WalkingLoads(NamedTuple):
    """Each joint's load in N m is `basis @ values`, with a value for each of `causes`.

    Attributes:
        causes: Links' mass factors, the payload, zero offsets, and errors of the trunk's centre and of the IMU.
        basis: Shape (rows, joints, causes).
        covariance: Of the loads' errors, shape (rows, joints, joints).
    """

    causes: list[Key]
    basis: Array
    covariance: Array


class Soles(NamedTuple):
    """Each foot's sole, in the trunk's frame and measured from the IMU. Shapes begin (rows, feet).

    Attributes:
        corners: Of the box around it, in m, shape (..., 8, 3).
        length: The unit vector along its longest side.
        spin: Its rate of turn against the trunk, in rad/s.
    """

    corners: Array
    length: Array
    spin: Array


class Walker:
    """A robot's links, in its trunk's frame and measured from its IMU.

    `strain` scales how hard the legs are thought to strain against each other while both feet are down.
    """

    def __init__(self, robot: Robot, strain: float = 1.0) -> None:
        spec = scene_spec(robot, "free")
        joints, feet = ([part.name for part in find(spec, robot)] for find in (find_joints, find_feet))
        self._robot, self._foot_wrench = robot, strain * np.array(FOOT_WRENCH)
        self._model = model = compile_spec(spec)
        self._joints, self._feet = [model.joint(name).id for name in joints], [model.geom(name).id for name in feet]
        self._names = [model.body(body).name for body in range(model.nbody)]
        self._masses = np.where(np.array(self._names) == PAYLOAD, 1.0, model.body_mass)
        self._carries = model.jnt_bodyid[self._joints] == np.arange(model.nbody)[:, None]  # (bodies, joints)
        for body in range(1, model.nbody):
            self._carries[body] |= self._carries[model.body_parentid[body]]
        self._legs = self._carries[model.geom_bodyid[self._feet]]

    @property
    def link_masses(self) -> dict[str, float]:
        """The model's, in kg."""
        return {link: float(self._masses[self._names.index(link)]) for link in self._robot.links}

    @property
    def in_legs(self) -> Array:
        """Which joints carry a foot."""
        return np.asarray(self._legs.any(axis=0))

    def soles(self, t: Array, angles: Array) -> Soles:
        """Where the feet are along one unbroken stretch."""
        frames = self._frames(Batch(self._model, len(t), 1), angles)
        centres, halves = np.split(self._model.geom_aabb[self._feet], 2, axis=1)
        corners = centres[:, None] + halves[:, None] * np.array(list(product((-1, 1), repeat=3)))
        turns = frames["sole_turns"]
        return Soles(
            frames["soles"][:, :, None] + np.einsum("rfij,fcj->rfci", turns, corners),
            np.einsum("rfij,fj->rfi", turns, np.eye(3)[halves.argmax(axis=1)]),
            self._legs @ (frames["axes"] * np.gradient(angles, t, axis=0)[..., None]),
        )

    def loads(self, t: Array, angles: Array, body: BodySignals, delay: float | None = None) -> WalkingLoads:
        """The loads along one unbroken stretch. `angles` has shape (rows, joints), with no reading missing.

        `delay` is the IMU's, in s. By default it is found from this stretch.
        """
        batch = Batch(self._model, len(t), 1)
        frames = self._frames(batch, angles)
        delay = self._imu_delay(t, angles, frames, body) if delay is None else delay
        links = [index for index, name in enumerate(self._names) if name in (*self._robot.links, PAYLOAD)]
        weighed = np.array(self._names) != PAYLOAD

        def by_link(frames: Mapping[str, Array], errors: Mapping[str, float]) -> Array:
            gyro, force = _corrected_imu(t, body, delay, errors)
            shift = np.array([errors.get(name, 0.0) for name in TRUNK_SHIFTS])
            on_trunk, on_joints = self._needed(t, angles, frames, gyro, force, shift)
            return on_joints - self._floor(frames, body.contacts, calm)[0] @ on_trunk

        calm = np.tile(BODY_NOISE, (len(t), 1))
        loads = by_link(frames, {})
        jolts = np.linalg.norm(np.diff(_corrected_imu(t, body, delay, {})[1], 2, axis=0), axis=1)
        noise = calm * np.hypot(1, np.pad(jolts, 1) / JOLT)[:, None]
        beside = np.maximum(np.roll(body.contacts, 1, axis=0), np.roll(body.contacts, -1, axis=0))
        covariance = self._floor(frames, np.maximum(body.contacts, BESIDE_CONTACT * beside), noise)[1]
        causes: list[Key] = [("payload", "") if self._names[k] == PAYLOAD else (MASS, self._names[k]) for k in links]
        nudged = {(name, ""): (frames, {name: NUDGE}) for name in (*TRUNK_SHIFTS, *IMU_TURNS, *IMU_BIASES, IMU_LAG)}
        for name, nudge in zip(self._robot.joint_names, NUDGE * np.eye(len(self._joints)), strict=True):
            nudged["zero_offset", name] = self._frames(batch, angles - nudge), {}
        slopes = [(by_link(*case) - loads) @ weighed / NUDGE for case in nudged.values()]
        return WalkingLoads([*causes, *nudged], np.dstack([loads[..., links], *slopes]), covariance)

    def _frames(self, batch: Batch, angles: Array) -> dict[str, Array]:
        names = "xipos", "ximat", "xaxis", "xanchor", "geom_xpos", "geom_xmat", "site_xpos"
        fields = {name: batch.bind(name) for name in names}
        batch.bind("qpos")[:, self._model.jnt_qposadr[self._joints]] = angles
        batch.forward(np.arange(len(angles)), mujoco.mjtStage.mjSTAGE_POS)
        imu = fields["site_xpos"][:, [self._model.site(self._robot.imu_site).id]]
        return {
            "centres": fields["xipos"] - imu,
            "turns": fields["ximat"].reshape(len(angles), -1, 3, 3).copy(),
            "axes": fields["xaxis"][:, self._joints],
            "anchors": fields["xanchor"][:, self._joints] - imu,
            "soles": fields["geom_xpos"][:, self._feet] - imu,
            "sole_turns": fields["geom_xmat"][:, self._feet].reshape(len(angles), -1, 3, 3),
        }

    def _imu_delay(self, t: Array, angles: Array, frames: Mapping[str, Array], body: BodySignals) -> float:
        """The delay at which the gyro agrees best with the legs: a foot that bears the weight hardly turns."""
        foot_spins = self._legs @ (frames["axes"] * np.gradient(angles, t, axis=0)[..., None])
        bearing = body.contacts * np.roll(body.contacts, 1, axis=0) * np.roll(body.contacts, -1, axis=0)

        def disagreement(delay: float) -> float:
            gyro = resampled(body.gyro - body.gyro.mean(axis=0), t, t + delay)
            return float((np.abs(foot_spins + gyro[:, None]).sum(axis=-1) * bearing).sum())

        return min(IMU_DELAYS, key=disagreement)

    def _needed(
        self, t: Array, angles: Array, frames: Mapping[str, Array], gyro: Array, force: Array, shift: Array
    ) -> tuple[Array, Array]:
        """The wrench on the trunk and the torques on the joints that move each link: (rows, 6 or joints, links)."""
        centres = frames["centres"] + shift * (np.array(self._names) == self._robot.links[0])[:, None]
        spin, spin_rate = gyro[:, None], np.gradient(gyro, t, axis=0)[:, None]
        speed = np.gradient(centres, t, axis=0)
        carried = np.cross(spin_rate, centres) + np.cross(spin, np.cross(spin, centres) + 2 * speed)
        forces = self._masses[:, None] * (force[:, None] + carried + np.gradient(speed, t, axis=0))
        spins = spin + self._carries @ (frames["axes"] * np.gradient(angles, t, axis=0)[..., None])
        local = np.einsum("rbij,rbi->rbj", frames["turns"], spins) * self._model.body_inertia
        momentum = np.einsum("rbij,rbj->rbi", frames["turns"], local)
        torques = np.gradient(momentum, t, axis=0) + np.cross(spin, momentum) + np.cross(centres, forces)
        wrenches = np.concatenate([forces, torques], axis=-1).swapaxes(1, 2)
        return wrenches, _screws(frames) @ wrenches * self._carries.T

    def _floor(self, frames: Mapping[str, Array], contacts: Array, noise: Array) -> tuple[Array, Array]:
        """How a wrench that the floor supplies reaches the joints, (rows, joints, 6), and the covariance left open."""
        on_trunk, on_joints = [], []
        for foot, leg in enumerate(self._legs):
            moved = np.tile(np.eye(WRENCH), (len(contacts), 1, 1))
            moved[:, 3:, :3] = np.cross(frames["soles"][:, foot, None], np.eye(3)).swapaxes(1, 2)
            on_trunk.append(moved * self._foot_wrench * contacts[:, foot, None, None])
            on_joints.append(_screws(frames) @ on_trunk[-1] * leg[:, None])
        trunk, joints = np.concatenate(on_trunk, axis=-1), np.concatenate(on_joints, axis=-1)
        shared = trunk @ joints.swapaxes(1, 2)
        expected = trunk @ trunk.swapaxes(1, 2) + noise[:, None] ** 2 * np.eye(WRENCH)
        share = np.linalg.solve(expected, shared).swapaxes(1, 2)
        return share, joints @ joints.swapaxes(1, 2) - share @ shared


def _screws(frames: Mapping[str, Array]) -> Array:
    """Shape (rows, joints, 6): times a wrench, the torque about each joint."""
    return np.concatenate([np.cross(frames["anchors"], frames["axes"]), frames["axes"]], axis=-1)


def _corrected_imu(t: Array, body: BodySignals, delay: float, errors: Mapping[str, float]) -> tuple[Array, Array]:
    """The trunk's true turn rate and specific force, if the IMU has these small errors."""
    times = t + delay + errors.get(IMU_LAG, 0.0)
    gyro, force = resampled(body.gyro, t, times), resampled(body.accelerometer, t, times)
    force -= [errors.get(name, 0.0) for name in IMU_BIASES]
    turn = [*(errors.get(name, 0.0) for name in IMU_TURNS), 0.0]
    return gyro + np.cross(turn, gyro), force + np.cross(turn, force)


def resampled(rows: Array, t: Array, times: Array) -> Array:
    """`rows`, which were taken at `t`, interpolated at `times` and over lost readings."""
    return np.column_stack([np.interp(times, t[np.isfinite(one)], one[np.isfinite(one)]) for one in rows.T])
