"""Fits the full servo law to pieces of logs."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from robot_bridge.identify.fit.acceleration import InferredAcceleration, infer_acceleration
from robot_bridge.identify.fit.duty_caps import KEPT, LOOSE_SPREADS, odd_ceilings
from robot_bridge.identify.fit.joint_series import Track, make_tracks
from robot_bridge.identify.fit.kernel import OWN_ACCELERATION
from robot_bridge.identify.fit.priors import ARM_SPREADS, SPREADS, Key, Prior, make_prior
from robot_bridge.identify.fit.problem import JointProblem, run_candidates
from robot_bridge.identify.fit.registers import measure_supply, register_evidence, with_shown_acceleration
from robot_bridge.identify.fit.screening import Flaw
from robot_bridge.identify.fit.segments import Piece
from robot_bridge.identify.fit.solver import Solution, solve, starting_at, typical_error
from robot_bridge.identify.fit.stall import near_stall
from robot_bridge.identify.fit.uncertainty import Uncertainty
from robot_bridge.logs.log import Log
from robot_bridge.profile.robot_params import RobotParams, typical_params
from robot_bridge.profile.variants import find_variant
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import ACCELERATION_UNIT, ServoSettings
from robot_bridge.types import Array

FIRST_ROUNDS = LAST_ROUNDS = 14  # At most.
FEWEST_ROUNDS = 3
EFFORT = 4000  # Seconds of one joint's motion, times rounds. Long logs settle in fewer rounds than short ones.
EXACT_EFFORT = 2400  # The same with exact steps, which come last. The other rounds take coarse ones.
QUICK_SECONDS, QUICK_TOTAL = 150, 300  # How much motion the first rounds see at least: of each joint, and of all.
TOLERANCE = 1.5
WEIGHED_LOAD_SPREAD = 0.25  # Of the allowance for link masses that come from a drawing.


@dataclass(frozen=True)
class LawFit:
    """The servo law as fitted, with what it was fitted to."""

    start: RobotParams  # Typical values, at the settings and supply that the profile will state.
    solution: Solution
    tracks: list[Track]
    parents: Array  # The log of each stretch.
    inference: InferredAcceleration | None
    flaws: list[Flaw]
    uncertainty: Uncertainty | None = None  # From a fit that works out its own.


def fit_law(
    logs: Sequence[Log], pieces: Sequence[Piece], variant: str | None, mass_spread: float, advance: Callable[[], None]
) -> LawFit:
    """Fit roughly; use that to find collisions and unrecorded settings; then fit what is left with care."""
    params, supplies = starting_point(logs, pieces, variant)
    tracks = make_tracks(pieces, supplies)
    parents = np.array([piece.parent for piece in pieces])
    values: dict[Key, float] = {}
    inference = None
    flaws: list[Flaw] = []
    spreads = SPREADS | (ARM_SPREADS if params.robot.kind == "arm" else {})
    heavy: dict[str, float] = {}
    quick_seconds = max(QUICK_SECONDS, QUICK_TOTAL / len(tracks))
    for rough in (True, False):
        if not all(log.acceleration_recorded for log in logs):
            seconds = quick_seconds if rough else math.inf
            some, of_logs = [track.thinned(seconds) for track in tracks], parents[:: tracks[0].stride_for(seconds)]
            inference = infer_acceleration(some, of_logs, logs, params, values)
            params, values = _with_inference(params, values, logs, inference)
        tracks = with_limits(tracks, pieces, params, inference)
        if not rough:
            simulated = np.column_stack([run_candidates(track.coarse(), params, values)[:, 0] for track in tracks])
            pieces, flaws = _without_collisions(pieces, simulated)
            usable = np.concatenate([piece.counted for piece in pieces])
            tracks = [replace(track, usable=rows.copy()) for track, rows in zip(tracks, usable.T, strict=True)]
            heavy = near_stall(tracks, params, values)
            for joint, seen_torque in heavy.items():
                params = params.changed(
                    "stall_torque", max(seen_torque, params.value("stall_torque", joint)), target=joint
                )
        seen = [track.thinned(quick_seconds) for track in tracks] if rough else tracks
        prior = _prior(params, logs, mass_spread, spreads, heavy)
        solution = _solved(seen, pieces, params, prior, values, advance, rough=rough)
        if rough and (ceilings := odd_ceilings(seen, params, solution.values)):
            spreads = spreads | LOOSE_SPREADS
            prior = _prior(params, logs, mass_spread, spreads, heavy)
            start = {key: value for key, value in solution.values.items() if key[0] in KEPT} | ceilings
            solution = _solved(seen, pieces, params, prior, start, lambda: None, rough=True)
        values = solution.values
    return LawFit(params, solution, tracks, parents, inference, flaws)


def _solved(
    tracks: Sequence[Track],
    pieces: Sequence[Piece],
    params: RobotParams,
    prior: Prior,
    start: dict[Key, float],
    advance: Callable[[], None],
    *,
    rough: bool,
) -> Solution:
    seconds = sum(len(track.rows) * track.row_interval for track in tracks)
    rounds = int(np.clip(round(EFFORT / seconds), FEWEST_ROUNDS, FIRST_ROUNDS if rough else LAST_ROUNDS))
    solution = starting_at(prior, start, register_evidence([piece.log for piece in pieces], params, prior, start))
    exact_rounds = min(math.ceil(EXACT_EFFORT / seconds), rounds)
    if rough and exact_rounds < rounds:  # A first guess is exact only where that is cheap throughout.
        exact_rounds = 0
    for seen, count in ([track.coarse() for track in tracks], rounds - exact_rounds), (tracks, exact_rounds):
        solve([JointProblem(track, params, prior) for track in seen], solution, count, TOLERANCE, advance, rough=rough)
    return solution


def starting_point(
    logs: Sequence[Log], pieces: Sequence[Piece], variant: str | None
) -> tuple[RobotParams, list[Array | float]]:
    """Typical servos at the logs' usual settings and supply, and each piece's supply as a share of that."""
    robot = logs[0].robot
    seconds: Counter[tuple[ServoSettings, ...]] = Counter()
    for log in logs:
        seconds[log.settings] += int(log.t[-1]) + 1
    settings = robot.settings if robot.settings in seconds else seconds.most_common(1)[0][0]
    robot = robot.model_copy(
        update={
            "joints": tuple(j.model_copy(update={"settings": s}) for j, s in zip(robot.joints, settings, strict=True))
        }
    )
    variant = variant or logs[0].variant
    measured = [measure_supply(log) for log in logs]
    stated = [supply.voltage if supply else log.supply_voltage for supply, log in zip(measured, logs, strict=True)]
    voltage = round(float(np.median([v for v in stated if v] or [_usual_supply(robot, variant)])), 2)
    params = with_shown_acceleration(typical_params(robot, variant, voltage), logs)
    params = params.changed("supply_resistance", np.median([s.resistance for s in measured if s] or [0]))
    params = params.changed("payload", logs[0].payload or 0.0)
    loads = sorted({log.load for log in logs if log.load}, key=lambda load: load.gravity_torque)
    for parameter, value in _extra_terms(logs).items():
        params = params.changed(parameter, value)
    supplies = [
        (supply.under(piece.log) if (supply := measured[piece.parent]) else stated[piece.parent] or voltage) / voltage
        for piece in pieces
    ]
    return replace(params, robot=logs[0].robot, bench_load=loads[len(loads) // 2] if loads else None), supplies


def _extra_terms(logs: Sequence[Log]) -> dict[str, float]:
    """Where the fit starts of each term that a typical servo is taken to lack, and that these logs can show."""
    if logs[0].robot.kind == "legged":  # No real walker's log has been there to try them on.
        return {}
    starts = {"breakaway_time": 2.0, "play_friction": 0.01}
    if len({log.load.mass for log in logs if log.load}) > 1:
        starts |= {"bearing_friction": 0.02, "bearing_damping": 2.0}
    if len({log.settings[0].p for log in logs}) > 1:  # At one gain it is the same as less damping.
        starts["feedback_lag"] = 0.003
    if logs[0].robot.kind == "bench" and not all(log.powered is None or log.powered.all() for log in logs):
        starts["release_lead"] = 0.008
    return starts


def _usual_supply(robot: Robot, variant: str | None) -> float:
    """The robot's own supply, unless that is for another type of servo."""
    rated = find_variant(variant or robot.variant).rated_voltage
    return robot.supply_voltage if rated == find_variant(robot.variant).rated_voltage else rated


def _with_inference(
    params: RobotParams, values: dict[Key, float], logs: Sequence[Log], inference: InferredAcceleration
) -> tuple[RobotParams, dict[Key, float]]:
    delays = {("delay", joint): params.value("delay", joint) for joint in params.robot.joint_names}
    values = values | {key: values.get(key, delay) + inference.delay_shift for key, delay in delays.items()}
    if any(log.acceleration_recorded for log in logs) or params.settings[0].acceleration == inference.stated:
        return params, values
    settings = tuple(joint.model_copy(update={"acceleration": inference.stated}) for joint in params.settings)
    params = replace(params, settings=settings).changed("acceleration_limit", inference.stated * ACCELERATION_UNIT)
    return params, {key: value for key, value in values.items() if key[0] != "acceleration_limit"}


def with_limits(
    tracks: list[Track], pieces: Sequence[Piece], params: RobotParams, inference: InferredAcceleration | None
) -> list[Track]:
    """Only the profile's own acceleration setting is fitted; others take their register's value."""
    inferred = inference.by_log if inference else {}
    registers = np.array([[inferred.get(p.parent, joint.acceleration) for joint in p.log.settings] for p in pieces])
    own = registers == [joint.acceleration for joint in params.settings]
    limits = np.where(own, OWN_ACCELERATION, registers * ACCELERATION_UNIT)
    return [track.with_acceleration(column) for track, column in zip(tracks, limits.T, strict=True)]


def _prior(
    params: RobotParams,
    logs: Sequence[Log],
    mass_spread: float,
    spreads: dict[str, tuple[float, float]],
    heavy: Collection[str],
) -> Prior:
    robot = params.robot
    payload_spread = 0.0
    if logs[0].load:
        mass_spread = min(mass_spread, WEIGHED_LOAD_SPREAD)
    if robot.payload_site and robot.kind == "arm":
        payload_spread = _payload_spread(logs[0].payload)
    return make_prior(
        params,
        spreads,
        links=robot.links,
        payload_spread=mass_spread * payload_spread,
        mass_spread=mass_spread,
        zero_bounds=logs[0].calibration.zero_bounds if logs[0].calibration else None,
        known_load=len({log.payload or 0 for log in logs}) > 1,
        near_stall=heavy,
    )


def _payload_spread(stated: float | None) -> float:
    """In kg. Another tool's log may hide a camera and its mount; our own recordings asked, but owners forget."""
    if stated is None:
        return 0.05
    return 0.002 + 0.05 * stated if stated else 0.015


def _without_collisions(pieces: Sequence[Piece], simulated: Array) -> tuple[list[Piece], list[Flaw]]:
    errors = simulated - np.concatenate([piece.log.position for piece in pieces])
    typical = float(np.median([typical_error(error[np.isfinite(error)]) for error in errors.T]))
    predictions = np.split(simulated, np.cumsum([len(piece.log.t) for piece in pieces])[:-1])
    found = [piece.collisions(prediction, typical) for piece, prediction in zip(pieces, predictions, strict=True)]
    return [piece.without(flaws) for piece, flaws in zip(pieces, found, strict=True)], list(chain(*found))
