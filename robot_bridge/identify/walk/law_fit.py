"""Fits the servo law and the body to pieces of walks, on top of a stand's fit if there is one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from robot_bridge.identify.fit.joint_series import Track, make_tracks
from robot_bridge.identify.fit.law_fit import LawFit, starting_point, with_limits
from robot_bridge.identify.fit.link_torques import GRAVITY_TORQUE, JointLoads
from robot_bridge.identify.fit.priors import Prior
from robot_bridge.identify.fit.segments import Piece
from robot_bridge.identify.fit.solver import Solution, starting_at
from robot_bridge.identify.fit.uncertainty import Uncertainty, assess
from robot_bridge.identify.walk import beliefs
from robot_bridge.identify.walk.body import Body
from robot_bridge.identify.walk.loads import Walker
from robot_bridge.identify.walk.signals import supply_of
from robot_bridge.identify.walk.solver import WalkFit
from robot_bridge.logs.log import Log
from robot_bridge.profile.parameters import MASS
from robot_bridge.types import Array

STRAIN = 10.0  # Legs strain against each other alike on every stride, so that must be allowed for amply.
FIRST_LIMIT = 0.6  # Of the usual torque limit, where its fit starts: one that is never reached has no slope.
# What no curvature shows: σ of the logarithm, or in the parameter's unit. tools/bench_walks.py checks them.
MODEL_ERROR = {
    "stiffness": 0.015,
    "torque_limit": 0.015,
    "damping": 0.02,
    "armature": 0.03,
    "friction": 0.1,
    "load_friction": 0.1,
    "drive_friction": 0.25,
    "speed_limit": 0.03,
    "delay": 0.001,
    "imu_delay": 0.0013,
    "imu_pitch": 0.015,
    "com_x": 0.002,
    "com_z": 0.006,
}
TRUNK_ERROR = 0.09  # The same for the trunk's mass, which a walk can hardly tell from weaker servos.


def fit_walking_law(
    walks: Sequence[Log],
    pieces: Sequence[Piece],
    stand: LawFit | None,
    variant: str | None,
    mass_spread: float,
    weight: float | None,
    advance: Callable[[], None],
) -> LawFit:
    """`pieces` are those of `walks` to fit. `weight` is the whole robot's in kg, if it was weighed."""
    params = stand.start if stand else starting_point(walks, pieces, variant)[0]
    robot, volts = params.robot, params.reference_voltage
    tracks = make_tracks(pieces, [supply_of(piece.log, volts) / volts for piece in pieces])
    tracks, walker = with_limits(tracks, pieces, params, None), Walker(robot, STRAIN)
    beliefs.check_weights(sum(walker.link_masses.values()), weight, params.world["payload"])

    prior = usual = beliefs.usual_beliefs(params, mass_spread)
    if known := assess(stand.solution, stand.tracks) if stand else None:
        prior = beliefs.after_stand(usual, known, robot.links[0])
    limits = {key: FIRST_LIMIT * params.value(*key) for key in prior.keys if key[0] == "torque_limit"}
    if known and limits.keys() & compress(known.solution.prior.keys, known.determined):
        limits = {}
    elif known:
        prior = beliefs.with_open_limits(prior)
    is_untimed = any(np.array_equal(walk.t, walk.goal_t) for walk in walks)
    evidence = beliefs.weighing(prior, walker.link_masses, weight - params.world["payload"]) if weight else None
    solution = starting_at(beliefs.with_unknown_latency(prior) if is_untimed else prior, limits, evidence)
    fit = WalkFit([Body(piece.log, walker) for piece in pieces], tracks, params, solution)
    fit.solve(advance)

    uncertainty = _assessed(solution, usual, known, robot.links[0])
    if known and is_untimed:
        _keep_delays(uncertainty, prior)
    loaded = [_weighed(*pair, walker, solution) for pair in zip(tracks, fit.loads.T, strict=True)]
    loaded = list(map(_joined, stand.tracks, loaded)) if stand else loaded
    parents = np.zeros(len(loaded[0].stretches), int)
    return LawFit(
        params, solution, loaded, parents, *((stand.inference, stand.flaws) if stand else (None, [])), uncertainty
    )


def _assessed(solution: Solution, usual: Prior, stand: Uncertainty | None, trunk: str) -> Uncertainty:
    errors = np.array([TRUNK_ERROR if key == (MASS, trunk) else MODEL_ERROR.get(key[0], 0.0) for key in usual.keys])
    unweighed = np.linalg.inv(solution.information + np.linalg.inv(solution.prior_covariance)) + np.diag(errors**2)
    covariance = np.linalg.inv(np.linalg.inv(unweighed) + solution.evidence.information)
    information, before = solution.information + solution.evidence.information, usual.spreads**2
    determined = (np.diag(information) * before > 9) & (np.diag(covariance) < 0.5 * before)
    if stand:
        determined[[usual.keys.index(key) for key in stand.solution.prior.keys]] |= stand.determined
    return Uncertainty(solution, covariance, determined)


def _keep_delays(uncertainty: Uncertainty, stand: Prior) -> None:
    """An untimed walk adds its loop's latency to the servos' delays, so the stand's remain."""
    rows = [index for index, (name, _) in enumerate(stand.keys) if name == "delay"]
    uncertainty.solution.unknowns[rows] = stand.centre[rows]
    uncertainty.covariance[rows], uncertainty.covariance[:, rows] = 0, 0
    uncertainty.covariance[np.ix_(rows, rows)] = stand.loadings[rows] @ stand.loadings[rows].T


def _weighed(track: Track, loads: Array, walker: Walker, solution: Solution) -> Track:
    """The joint under its fitted loads, which grow with the robot's whole mass."""
    masses, values = walker.link_masses, solution.values
    shares = np.array(list(masses.values())) / sum(mass * values[MASS, link] for link, mass in masses.items())
    basis = np.zeros((len(loads), 4, len(masses)), np.float32)
    basis[:, GRAVITY_TORQUE] = np.outer(loads, shares)
    return replace(track, loads=JointLoads([(MASS, link) for link in masses], basis))


def _joined(first: Track, second: Track) -> Track:
    causes = list(dict.fromkeys([*first.loads.causes, *second.loads.causes]))
    basis = np.zeros((len(first.rows) + len(second.rows), 4, len(causes)), np.float32)
    for rows, track in zip(np.split(basis, [len(first.rows)]), (first, second), strict=True):
        rows[..., [causes.index(cause) for cause in track.loads.causes]] = track.loads.basis
    later = second.stretches.copy()
    later["first"] += len(first.rows)
    later["end"] += len(first.rows)
    return replace(
        second,
        rows=np.concatenate([first.rows, second.rows], dtype=first.rows.dtype),
        stretches=np.concatenate([first.stretches, later], dtype=later.dtype),
        loads=JointLoads(causes, basis),
        usable=np.r_[first.usable, second.usable],
    )
