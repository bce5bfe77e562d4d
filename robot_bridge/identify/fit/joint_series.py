"""Pieces of logs rearranged for the kernel: one track a joint, holding every piece end to end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robot_bridge.identify.fit.kernel import ROW, STRETCH
from robot_bridge.identify.fit.link_torques import COUPLING, GRAVITY_TORQUE, INERTIA, JointLoads, Linkage
from robot_bridge.identify.fit.segments import Piece
from robot_bridge.logs.log import Log
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.physics.replay import first_setpoint
from robot_bridge.physics.scene import COARSE_TIMESTEP, TIMESTEP
from robot_bridge.profile.parameters import MASS
from robot_bridge.profile.robot_params import EVERY_LINK
from robot_bridge.servo.bank import inputs_of
from robot_bridge.types import Array

KNOWN_LOAD = MASS, EVERY_LINK  # A factor that the fit leaves at 1.
NEVER = 1e6  # s
ACCELERATION_SPAN = 0.02  # s. Accelerations over less would drown in encoder steps.


@dataclass(frozen=True)
class Track:
    """One joint's share of all the segments, end to end, as the kernel takes it."""

    joint: str
    rows: Array  # ROW records
    stretches: Array  # STRETCH records, one a piece
    loads: JointLoads
    usable: Array  # Rows that may bend the fit.
    row_interval: float
    timestep: float = TIMESTEP

    def gravity(self, value: Callable[[str, str | None], float]) -> float:
        """The mean size of the joint's gravity torque, given the value of each mass, payload and zero."""
        causes = [value(parameter, target or None) for parameter, target in self.loads.causes]
        return float(np.abs(self.loads.basis[::16, GRAVITY_TORQUE] @ causes).mean())

    def with_acceleration(self, limits: Array) -> Self:
        stretches = self.stretches.copy()
        stretches["acceleration"] = limits
        return replace(self, stretches=stretches)

    def coarse(self) -> Self:
        """With longer steps, for a fit that need not be exact."""
        return replace(self, timestep=COARSE_TIMESTEP)

    def stride_for(self, seconds: float) -> int:
        """Every so many stretches make about this much motion, but are no fewer than about eight."""
        every = min(round(len(self.rows) * self.row_interval / seconds), len(self.stretches) // 8)
        return every | 1  # Logs often come in cycles of two or four.

    def thinned(self, seconds: float) -> Self:
        """Only the stretches of `stride_for`."""
        if (stride := self.stride_for(seconds)) == 1:
            return self
        stretches = self.stretches[::stride].copy()
        rows = np.concatenate([np.arange(first, end) for first, end in stretches[["first", "end"]].tolist()])
        lengths = stretches["end"] - stretches["first"]
        stretches["end"] = np.cumsum(lengths)
        stretches["first"] = stretches["end"] - lengths
        loads = replace(self.loads, basis=self.loads.basis[rows])
        return replace(self, rows=self.rows[rows], stretches=stretches, loads=loads, usable=self.usable[rows])


def make_tracks(pieces: Sequence[Piece], supplies: Sequence[Array | float]) -> list[Track]:
    """`supplies[i]` is piece i's voltage, for each row or for all, as a share of the profile's."""
    logs = [piece.log for piece in pieces]
    angles = [_filled(log) for log in logs]
    ends = np.cumsum([len(log.t) for log in logs])
    linkage = Linkage(logs[0].robot)
    model_weight = GRAVITY * linkage.model.body_mass[-1] * np.linalg.norm(linkage.model.body_ipos[-1])
    tracks = []
    for j, loads in enumerate(linkage.loads(np.concatenate(angles), _second_derivative(logs))):
        rows, stretches = np.zeros(ends[-1], ROW), np.zeros(len(logs), STRETCH)
        for log, angle, supply, end, stretch in zip(logs, angles, supplies, ends, stretches, strict=True):
            part = slice(end - len(log.t), end)
            rows["t"][part], rows["goal_t"][part], rows["supply"][part] = log.t, log.goal_t, supply
            rows["goal"][part], rows["angle"][part] = log.goal[:, j], angle[:, j]
            rows["powered"][part] = 1 if log.powered is None else log.powered[:, j]
            rows["release_t"][part] = _next_release(log.goal_t, rows["powered"][part])
            inputs = inputs_of(log.settings[j])
            stretch["first"], stretch["end"] = part.start, end
            for name in ("p", "d", "dead_zone", "startup_duty", "duty_cap"):
                stretch[name] = inputs[name]
            stretch["setpoint"] = first_setpoint(angle[0, j], log.goal[0, j])
            if log.load:
                stretch["hung_mass"], stretch["hung_inertia"] = log.load.mass, log.load.inertia
                loads.basis[part, GRAVITY_TORQUE:COUPLING] *= log.load.gravity_torque / model_weight
                loads.basis[part, INERTIA, 0] = log.load.inertia
        loads = _with_extra_payloads(loads, logs)
        usable = np.concatenate([piece.counted[:, j] for piece in pieces])
        tracks.append(Track(logs[0].robot.joint_names[j], rows, stretches, loads, usable, logs[0].row_interval))
    return tracks


def _next_release(t: Array, powered: Array) -> Array:
    """For each row, the next time at which the torque is off."""
    return np.minimum.accumulate(np.where(powered, t[-1] + NEVER, t)[::-1])[::-1]


def _with_extra_payloads(loads: JointLoads, logs: Sequence[Log]) -> JointLoads:
    """What a log carries beyond the first one is a known load, which pins down the torque scale."""
    extra = np.repeat([(log.payload or 0) - (logs[0].payload or 0) for log in logs], [len(log.t) for log in logs])
    if not extra.any() or ("payload", "") not in loads.causes:
        return loads
    column = loads.basis[:, :, loads.causes.index(("payload", ""))] * extra[:, None].astype(np.float32)
    return JointLoads([*loads.causes, KNOWN_LOAD], np.dstack([loads.basis, column]))


def _filled(log: Log) -> Array:
    return np.column_stack([np.interp(log.t, log.t[np.isfinite(q)], q[np.isfinite(q)]) for q in log.position.T])


def _second_derivative(logs: Sequence[Log]) -> Callable[[Array], Array]:
    """Differences over ACCELERATION_SPAN either side, for the logs end to end; zero at each log's edges."""
    t, lengths = np.concatenate([log.t for log in logs]), [len(log.t) for log in logs]
    reach = np.repeat([max(round(ACCELERATION_SPAN / max(log.row_interval, 1e-4)), 1) for log in logs], lengths)
    ends, rows = np.repeat(np.cumsum(lengths), lengths), np.arange(len(t))
    inside = (rows - reach >= ends - np.repeat(lengths, lengths)) & (rows + reach < ends)
    earlier, later = rows - reach * inside, rows + reach * inside
    before, after = np.maximum(t - t[earlier], 1e-4), np.maximum(t[later] - t, 1e-4)

    def differentiate(values: Array) -> Array:
        back, ahead = ((2 / (step * (before + after))).astype(values.dtype) for step in (before, after))
        return (values.take(later, axis=-1) - values) * ahead + (values.take(earlier, axis=-1) - values) * back

    return differentiate
