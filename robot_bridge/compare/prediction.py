"""Predicts each joint from its goals with `identify`'s model, and says how much each error counts."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_bridge.compare.causes import NO_LIMIT
from robot_bridge.compare.stretches import STILL_JOINT, Stretch
from robot_bridge.compare.unknowns import Unknowns
from robot_bridge.compare.weighing import Weighing
from robot_bridge.identify.fit.joint_series import KNOWN_LOAD, Track, make_tracks
from robot_bridge.identify.fit.kernel import CANDIDATE, LANES, OWN_ACCELERATION
from robot_bridge.identify.fit.link_torques import COUPLING, JointLoads
from robot_bridge.identify.fit.priors import Key
from robot_bridge.identify.fit.problem import run_candidates
from robot_bridge.identify.walk.loads import Walker, resampled
from robot_bridge.identify.walk.signals import body_signals, supply_of
from robot_bridge.profile.parameters import MASS
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import Range
from robot_bridge.types import Array

FELT = ("stiffness", *CANDIDATE[1:])
SETTLING_ROUNDS, DIVERGING = 3, 1.1
LOAD_NOISE_SHARE = 0.35  # Of a walker's errors, the share that comes from the noise in its loads.
SHORTEST_JUDGED = 0.5  # s
STRENGTH_SPAN = 1.4  # Factor up to which that is allowed for, so that no fault can shrink its own errors away.
GAP = 1.0  # s that `clock` leaves between stretches.
RESTING_ERROR = math.radians(4.0)  # rad: the model's error for a joint whose goal has not moved yet.
LEAST_WALKING_ERROR = math.radians(0.2)  # rad: its error with footfalls.
# Errors repeat with the motion, so a joint's trace holds only so many independent ones, however long it is.
ERROR_SHAPES, WALKING_ERROR_SHAPES = 12, 60
WALKING_SHAPE_RATE = 20.0  # Of those in each second of a short walk.
CLOSEST, WALKING_CLOSEST = 0.3, 0.7
SCALED_STEP, ADDED_STEP = 0.1, 0.003  # For slopes: of a logarithm, and in SI units. Smaller ones see only stick-slip.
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
        stirred: Which readings came after their joint's goal had first moved.
        counted: Which of them are judged.
        weighing: How much each of those counts.
        shapes: How many independent errors a joint's trace is taken to hold.
        closest: The share of the model's own error, under which a closer fit is hardly better evidence.
    """

    def __init__(
        self, stretches: Sequence[Stretch], params: RobotParams, ranges: Sequence[Range], errors: Array
    ) -> None:
        self.stretches, self.params, self.errors = stretches, params, errors
        self._tracks = _tracks_of(stretches, params)
        self._covariance: Array | None = None
        if stretches[0].on_feet:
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
        self.closest = WALKING_CLOSEST if self.on_feet else CLOSEST
        self.count_only(np.array([track.usable for track in self._tracks]))

    @property
    def on_feet(self) -> bool:
        """Whether the floor takes part."""
        return self._covariance is not None

    @property
    def angle_errors(self) -> Array:
        """How far off each joint's prediction usually is, in rad."""
        return np.maximum(self.errors, LEAST_WALKING_ERROR) if self.on_feet else self.errors

    @property
    def has_enough_motion(self) -> bool:
        """Whether anything can be concluded from the readings that are judged."""
        return self.seconds(self.counted) >= SHORTEST_JUDGED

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
        self.weighing = Weighing(self.clock, counted * self._trust, self.errors)
        if self._covariance is not None:
            servos, settings = (
                self.params.servos,
                zip(self.stretches[0].log.settings, self.params.settings, strict=True),
            )
            stiffness = servos["stiffness"] * [now.p / then.p for now, then in settings]
            self.weighing.put_on_floor(self._covariance, stiffness, servos["damping"], servos["armature"])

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
        errors = np.array([self._errors(joint, vectors) for joint in range(len(self._tracks))])
        if self.on_feet:
            errors += self.weighing.averaged(self._strain * self.counted.T).T[..., None]
        return self.weighing.together(errors)

    def settle(self, vector: Array) -> None:
        """Give a walker's joints the likeliest strain between its legs, so that they stick and slip as they did."""
        if self._covariance is None:
            return
        misfit, rows = self.misfit(vector[None]), self.weighing.rows
        for _ in range(SETTLING_ROUNDS):
            wanted, before = self.weighing.together(misfit)[..., 0] * len(rows), self._strain
            on_every_row = resampled(wanted.T, rows, np.arange(len(before)))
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
        slopes = np.zeros((len(self._tracks), len(self.weighing.rows), len(vector)), np.float32)
        for joint, columns in enumerate(self._columns):
            columns = columns[wanted[columns]]
            vectors = np.tile(vector, (1 + len(columns), 1))
            vectors[np.arange(1, len(vectors)), columns] += self._steps[columns]
            errors = self._errors(joint, vectors)
            slopes[joint][:, columns] = (errors[:, 1:] - errors[:, :1]) / self._steps[columns]
        return self.weighing.together(slopes)

    def changes(self, vector: Array, others: Array) -> Array:
        """What the misfit gains if one joint alone is as in each of `others`: (joints, values, joints, others)."""
        joints = len(self._tracks)
        changes = np.zeros((joints, len(self.weighing.rows), joints, len(others)), np.float32)
        for joint in range(joints):
            errors = self._errors(joint, np.vstack([vector, others]))
            changes[joint, :, joint] = errors[:, 1:] - errors[:, :1]
        return self.weighing.together(changes.reshape(*changes.shape[:2], -1)).reshape(changes.shape)

    def _errors(self, joint: int, vectors: Array) -> Array:
        errors = self.weighing.of_joint(joint, self.traces(joint, vectors) - self.measured[joint, :, None])
        return errors * self._strength(joint, vectors) ** LOAD_NOISE_SHARE if self.on_feet else errors

    def _strength(self, joint: int, vectors: Array) -> Array:
        """For its weight. A stronger joint gives way less to the noise in its load, which must not speak for it."""
        unknowns, track = self.unknowns, self._tracks[joint]
        drive = [unknowns.index[name, track.joint] for name in ("damping", "armature")]
        weighs = [index for index, key in enumerate(track.loads.causes[:-1]) if key[0] in (MASS, "payload")]
        values = unknowns.values(np.vstack([unknowns.middle, vectors]))
        loads = track.loads.basis[:, COUPLING, weighs] @ values[:, self._columns[joint][len(FELT) :][weighs]].T
        strength = np.sqrt(values[:, drive].prod(axis=1)) / np.linalg.norm(loads, axis=0)
        return np.asarray(strength[1:] / strength[0], np.float32).clip(1 / STRENGTH_SPAN, STRENGTH_SPAN)

    def _put_on_floor(self) -> None:
        walker = Walker(self.params.robot)
        logs = [one.log for one in self.stretches]
        loads = [walker.loads(log.t, resampled(log.position, log.t, log.t), body_signals(log)) for log in logs]
        self._covariance = np.concatenate([one.covariance for one in loads])
        self._strain = np.zeros(self._covariance.shape[:2])
        for joint, own in enumerate(np.concatenate([one.basis for one in loads]).swapaxes(0, 1)):
            felt = np.flatnonzero(np.abs(own).max(axis=0) > 1e-6)
            basis = np.zeros((len(own), 4, len(felt) + 1), np.float32)
            basis[:, COUPLING, :-1] = own[:, felt]
            causes = [*(loads[0].causes[index] for index in felt), KNOWN_LOAD]
            self._tracks[joint] = replace(self._tracks[joint], loads=JointLoads(causes, basis))


def _stirred(goals: Array) -> Array:
    """Whether each goal has moved yet. Until then, friction holds a joint wherever it was left, which no fit knows."""
    return np.logical_or.accumulate(np.abs(goals - goals[:, :1]) > STILL_JOINT, axis=1)


def _tracks_of(stretches: Sequence[Stretch], params: RobotParams) -> list[Track]:
    """Each joint's goals and loads, under each stretch's own supply, gains and acceleration setting."""
    supplies = [supply_of(one.log, params.world["voltage"]) / params.reference_voltage for one in stretches]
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
