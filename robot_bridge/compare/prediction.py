"""Predicts each joint from its goals with `identify`'s model, and says how much each error counts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_bridge.compare.causes import NO_LIMIT
from robot_bridge.compare.stretches import Stretch
from robot_bridge.compare.thresholds import (
    ERROR_SHAPES,
    LEAST_WALKING_ERROR,
    RESTING_ERROR,
    SMOOTHING,
    STILL_JOINT,
    TORQUE_ERROR,
    WALKING_ERROR_SHAPES,
    WALKING_SHAPE_RATE,
)
from robot_bridge.compare.unknowns import Unknowns
from robot_bridge.identify.fit.joint_series import KNOWN_LOAD, Track, make_tracks
from robot_bridge.identify.fit.kernel import CANDIDATE, LANES, OWN_ACCELERATION
from robot_bridge.identify.fit.link_torques import COUPLING, JointLoads
from robot_bridge.identify.fit.priors import Key
from robot_bridge.identify.fit.problem import run_candidates
from robot_bridge.identify.walk.loads import Walker, resampled
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import Range
from robot_bridge.types import Array

FELT = ("stiffness", *CANDIDATE[1:])
GAP = 1.0  # s that `clock` leaves between stretches.
SETTLING_ROUNDS, DIVERGING = 3, 1.1
SCALED_STEP, ADDED_STEP = 0.05, 0.003  # For slopes: of a logarithm, and in SI units.
LARGER_STEPS = {"payload": 0.02, "torque_bias": 0.01, "zero_offset": 0.02}


class Predictor:
    """The stretches end to end, ready to be predicted for any robot.

    Args:
        stretches: What is predicted.
        params: The profile's robot.
        ranges: How robots may differ from it.
        errors: The model's own error on each joint, in rad.

    Attributes:
        measured: The readings, shape (joints, rows), in rad.
        goals: Likewise.
        slices: Each stretch's rows.
        clock: Each row's time in s, with the stretches laid one after another.
        judged_rows: The row of each value of a misfit.
        stirred: Which readings came after their joint's goal had first moved.
        counted: Which of them are judged.
        shapes: How many independent errors a joint's trace is taken to hold.
    """

    def __init__(
        self, stretches: Sequence[Stretch], params: RobotParams, ranges: Sequence[Range], errors: Array
    ) -> None:
        self.stretches, self.params, self.errors = stretches, params, errors
        self._tracks = tracks_of(stretches, params)
        self._covariance: Array | None = None
        if stretches[0].body is not None:
            self._put_on_floor()
        self._keys = [[*((name, track.joint) for name in FELT), *track.loads.causes] for track in self._tracks]
        self.unknowns = Unknowns(list(dict.fromkeys(key for keys in self._keys for key in keys)), params, ranges)
        self._columns = [np.array([self.unknowns.index[key] for key in keys]) for keys in self._keys]
        added = [LARGER_STEPS.get(name, ADDED_STEP) for name in self.unknowns.names]
        self._steps = np.where(self.unknowns.scaled, SCALED_STEP, added)
        self.measured = np.array([track.rows["angle"] for track in self._tracks])
        self.goals = np.array([track.rows["goal"] for track in self._tracks])
        self.slices = [slice(first, end) for first, end in self._tracks[0].stretches[["first", "end"]].tolist()]
        starts = np.cumsum([0, *(one.log.t[-1] + GAP for one in stretches[:-1])])
        self.clock = np.concatenate([start + one.log.t for start, one in zip(starts, stretches, strict=True)])
        self.stirred = np.hstack([_stirred(self.goals[:, rows]) for rows in self.slices])
        self._trust = np.where(self.stirred, 1.0, np.minimum(errors / RESTING_ERROR, 1.0)[:, None])
        self.count_only(np.array([track.usable for track in self._tracks]))

    @property
    def on_feet(self) -> bool:
        """Whether the floor takes part."""
        return self._covariance is not None

    @property
    def angle_errors(self) -> Array:
        """How far off each joint's prediction usually is, in rad."""
        return np.maximum(self.errors, LEAST_WALKING_ERROR) if self.on_feet else self.errors

    def seconds(self, counted: Array) -> float:
        """How much of the run these readings, shape (joints, rows), cover."""
        parts = zip(self.stretches, self.slices, strict=True)
        return sum(one.log.row_interval * int(counted[:, rows].any(axis=0).sum()) for one, rows in parts)

    def moment(self, row: int) -> tuple[Stretch, float]:
        """A row's stretch, and its time in that stretch's run."""
        stretch, rows = next(pair for pair in zip(self.stretches, self.slices, strict=True) if row < pair[1].stop)
        return stretch, stretch.start + float(stretch.log.t[row - rows.start])

    def count_only(self, counted: Array) -> None:
        """Judge these readings, shape (joints, rows), and no others."""
        self.counted = counted
        walking = min(WALKING_ERROR_SHAPES, WALKING_SHAPE_RATE * self.seconds(counted))
        self.shapes = walking if self.on_feet else ERROR_SHAPES
        if self._covariance is None:
            rows = np.maximum(counted.sum(axis=1, keepdims=True), 1)
            self._weights = (counted * self._trust / (self.errors[:, None] * np.sqrt(rows))).astype(np.float32)
            self.judged_rows = np.arange(counted.shape[1])
        else:
            self._weigh_as_torques(self._covariance)

    def traces(self, joint: int, vectors: Array) -> Array:
        """One joint's predicted readings, shape (rows, robots), for robots of shape (robots, unknowns)."""
        track, values = self._tracks[joint], self.unknowns.values(vectors)[:, self._columns[joint]]
        lag, parts = self.params.servos["sample_lag"][joint], []
        for first in range(0, len(values), LANES):
            some = values[first : first + LANES]
            lanes: dict[Key, float | Array] = dict(
                zip(self._keys[joint], np.resize(some, (LANES, some.shape[1])).T, strict=True)
            )
            limit = lanes["acceleration_limit", track.joint]
            lanes["acceleration_limit", track.joint] = limit * (limit < 0.99 * NO_LIMIT)
            lanes["delay", track.joint] = np.maximum(lanes["delay", track.joint] - lag, -0.05)
            parts.append(run_candidates(track, self.params, lanes)[:, : len(some)])
        return np.nan_to_num(np.hstack(parts))

    def predict(self, vectors: Array) -> Array:
        """Shape (joints, rows, robots)."""
        return np.array([self.traces(joint, vectors) for joint in range(len(self._tracks))])

    def misfit(self, vectors: Array) -> Array:
        """Shape (joints, values, robots). Each joint's has length 1 if it is as large as the model's own error."""
        errors = self.predict(vectors) - self.measured[..., None]
        errors = np.array([self._filtered(joint, error) for joint, error in enumerate(errors)])
        return self._mixed(errors if self._covariance is None else errors + (self._bell @ self._strain).T[..., None])

    def settle(self, vector: Array) -> None:
        """Give a walker's joints the likeliest strain between its legs, so that they stick and slip as they did."""
        if self._covariance is None:
            return
        misfit = self.misfit(vector[None])
        for _ in range(SETTLING_ROUNDS):
            wanted, before = self._mixed(misfit)[..., 0] * len(self.judged_rows), self._strain
            on_every_row = resampled(wanted.T, self.judged_rows, np.arange(len(before)))
            self._set_strain(np.einsum("rij,rj->ri", self._covariance, on_every_row))
            if np.linalg.norm(after := self.misfit(vector[None])) > DIVERGING * np.linalg.norm(misfit):
                self._set_strain(before)
                break
            misfit = after

    def _set_strain(self, strain: Array) -> None:
        self._strain = strain
        for track, own in zip(self._tracks, strain.T, strict=True):
            track.loads.basis[:, COUPLING, -1] = own

    def slopes(self, vector: Array, wanted: Array) -> Array:
        """How the misfit changes with each of the `wanted` unknowns: shape (joints, values, unknowns)."""
        slopes = np.zeros((len(self._tracks), len(self.judged_rows), len(vector)), np.float32)
        for joint, columns in enumerate(self._columns):
            columns = columns[wanted[columns]]
            vectors = np.tile(vector, (1 + len(columns), 1))
            vectors[np.arange(1, len(vectors)), columns] += self._steps[columns]
            traces = self.traces(joint, vectors)
            slopes[joint][:, columns] = self._filtered(joint, traces[:, 1:] - traces[:, :1]) / self._steps[columns]
        return self._mixed(slopes)

    def changes(self, vector: Array, others: Array) -> Array:
        """What the misfit gains if one joint alone is as in each of `others`: (joints, values, joints, others)."""
        traces = self.predict(np.vstack([vector, others]))
        joints = len(traces)
        changes = np.zeros((joints, len(self.judged_rows), joints, len(others)), np.float32)
        for joint, own in enumerate(traces):
            changes[joint, :, joint] = self._filtered(joint, own[:, 1:] - own[:, :1])
        return self._mixed(changes.reshape(*changes.shape[:2], -1)).reshape(changes.shape)

    def _filtered(self, joint: int, errors: Array) -> Array:
        if self._covariance is None:
            return np.asarray(errors * self._weights[joint, :, None])
        return np.asarray(self._filters[joint] @ errors)

    def _mixed(self, errors: Array) -> Array:
        return errors if self._covariance is None else (self._weights @ errors.swapaxes(0, 1)).swapaxes(0, 1)

    def _put_on_floor(self) -> None:
        walker = Walker(self.params.robot)
        loads = [
            walker.loads(one.log.t, resampled(one.log.position, one.log.t, one.log.t), one.body)
            for one in self.stretches
            if one.body is not None
        ]
        self._covariance = np.concatenate([one.covariance for one in loads])
        self._strain = np.zeros(self._covariance.shape[:2])
        for joint, own in enumerate(np.concatenate([one.basis for one in loads]).swapaxes(0, 1)):
            felt = np.flatnonzero(np.abs(own).max(axis=0) > 1e-6)
            basis = np.zeros((len(own), 4, len(felt) + 1), np.float32)
            basis[:, COUPLING, :-1] = own[:, felt]
            causes = [*(loads[0].causes[index] for index in felt), KNOWN_LOAD]
            self._tracks[joint] = replace(self._tracks[joint], loads=JointLoads(causes, basis))

    def _weigh_as_torques(self, covariance: Array) -> None:
        """Turn errors of angle into the torques that would cause them, and discount those that the floor can."""
        every = max(round(1.5 * SMOOTHING / self.stretches[0].log.row_interval), 1)
        self.judged_rows = np.flatnonzero((self.counted.mean(axis=0) > 0.5) | (self.clock == 0))[::every]
        ago = (self.clock[self.judged_rows, None] - self.clock) / SMOOTHING
        bell = np.exp(-np.minimum(ago**2 / 2, 40))
        bell /= bell.sum(axis=1, keepdims=True)
        self._bell = bell * self.counted.any(axis=0)
        rate, acceleration = -ago * bell / SMOOTHING, (ago**2 - 1) * bell / SMOOTHING**2
        servos, logged = self.params.servos, self.stretches[0].log.settings
        stiffness = servos["stiffness"] * [
            now.p / then.p for now, then in zip(logged, self.params.settings, strict=True)
        ]
        self._filters = [
            ((k * bell + b * rate + a * acceleration) * counted).astype(np.float32)
            for k, b, a, counted in zip(
                stiffness, servos["damping"], servos["armature"], self.counted * self._trust, strict=True
            )
        ]
        own = np.hypot(TORQUE_ERROR, stiffness * self.errors)
        sizes, shapes = np.linalg.eigh(np.tensordot(bell, covariance, 1) + np.diag(own**2))
        weights = (shapes / np.sqrt(sizes[:, None] * len(self.judged_rows))) @ shapes.swapaxes(1, 2)
        self._weights = weights.astype(np.float32)


def _stirred(goals: Array) -> Array:
    """Whether each goal has moved yet. Until then, friction holds a joint wherever it was left, which no fit knows."""
    return np.logical_or.accumulate(np.abs(goals - goals[:, :1]) > STILL_JOINT, axis=1)


def tracks_of(stretches: Sequence[Stretch], params: RobotParams) -> list[Track]:
    """Each joint's goals and loads, under each stretch's own supply, gains and acceleration setting."""
    supplies = [one.supply(params.world["voltage"]) / params.reference_voltage for one in stretches]
    tracks = make_tracks(stretches, supplies)
    for joint, track in enumerate(tracks):
        logged = [one.log.settings[joint] for one in stretches]
        track.stretches["acceleration"] = [
            own.acceleration_limit
            if one.log.acceleration_recorded and own.acceleration != params.settings[joint].acceleration
            else OWN_ACCELERATION
            for one, own in zip(stretches, logged, strict=True)
        ]
    return tracks
