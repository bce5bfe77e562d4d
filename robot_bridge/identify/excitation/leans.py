"""Slow leans from near home and back, in which gravity shows an arm's zeros before anything relies on them."""

from itertools import product

import numpy as np

from robot_bridge.identify.excitation.stances import MOST_HOLDING, Workspace
from robot_bridge.identify.zeros.model import GravityModel
from robot_bridge.identify.zeros.passes import SLOWEST, WINDOW, Passes
from robot_bridge.motion.guard import poses_along
from robot_bridge.types import Array

SPEED = 0.6  # rad/s of the joint that goes furthest
SECONDS = 20.0  # There and back. The last leg may go over.
TURNING_TIME = 0.2  # s in which the speed changes at a corner
LOST_AT_A_CORNER = 2 * WINDOW  # s
SHORTEST_LEG = 0.5  # rad
LEVELS = (0.0, 0.3, 0.7, 1.0)  # Shares of each tilting joint's range at which a leg may end.
MOST_ENDS = 64
UNSTATED_PAYLOAD = 0.06  # kg: a wrist camera and its mount.


def leans(centre: Array, workspace: Workspace, model: GravityModel, rate: float) -> Array:
    """Radians from `centre`, of shape (ticks, joints). Every pose is passed both ways, so that friction cancels.

    Each leg is the usable one that narrows the zeros most for its time. Without any, the arm stays still.
    """
    ends = _ends(centre, workspace, model.tilting)
    # A leg ends by turning against friction, where a weak arm would stall if it carried more than it is said to.
    laden = workspace.duty.carrying(UNSTATED_PAYLOAD if workspace.guard.robot.payload_site else 0.0)
    ends = ends[laden.most_holding(ends).max(axis=1, initial=0) <= MOST_HOLDING]
    waypoints, information = [centre], np.eye(model.size)
    while 2 * _arrivals(np.array(waypoints))[-1] < SECONDS:
        start = waypoints[-1]
        legs = [np.array([start, end]) for end in ends if np.abs(end - start).max() > SHORTEST_LEG]
        gains = [model.information(_passes_on(leg)) for leg in legs]
        before = model.zero_variances(information)[model.loaded].sum()
        merits = [
            (before - model.zero_variances(information + gain)[model.loaded].sum())
            / (_arrivals(leg)[-1] + LOST_AT_A_CORNER)
            for leg, gain in zip(legs, gains, strict=True)
        ]
        best = next((k for k in np.argsort(merits)[::-1] if workspace.is_usable(poses_along(legs[k]))), None)
        if best is None:
            break
        waypoints.append(legs[best][1])
        information = information + gains[best]
    return _at_steady_speed(np.array([*waypoints, *waypoints[-2::-1]]) - centre, rate)


def _ends(centre: Array, workspace: Workspace, tilting: Array) -> Array:
    """Usable poses on a grid over the joints that tilt the arm, with the others at `centre`."""
    rng = np.random.default_rng(0)
    shares = np.array(list(product(LEVELS, repeat=tilting.sum())))
    shares = rng.permutation(shares)[:MOST_ENDS]
    poses = np.tile(centre, (len(shares), 1))
    poses[:, tilting] = workspace.low[tilting] + shares * (workspace.high - workspace.low)[tilting]
    return poses[workspace.usable(poses)]


def _passes_on(leg: Array) -> Passes:
    """Those that a leg would give, there and back."""
    seconds = _arrivals(leg)[-1]
    shares = np.arange(LOST_AT_A_CORNER / 2, seconds - LOST_AT_A_CORNER / 2, WINDOW)[:, None] / seconds
    poses = np.tile(leg[0] + shares * (leg[1] - leg[0]), (2, 1))
    speed = np.repeat(np.outer([1, -1], leg[1] - leg[0]) / seconds, len(shares), axis=0)
    return Passes(poses, speed, np.zeros(poses.shape), np.zeros(poses.shape), np.abs(speed) > SLOWEST)


def _arrivals(waypoints: Array) -> Array:
    return np.append(0, np.abs(np.diff(waypoints, axis=0)).max(axis=1).cumsum()) / SPEED


def _at_steady_speed(waypoints: Array, rate: float) -> Array:
    arrivals, turning_ticks = _arrivals(waypoints), round(TURNING_TIME * rate)
    times = np.arange(0, arrivals[-1] + 1 / rate, 1 / rate)
    average = np.ones(turning_ticks) / turning_ticks
    return np.column_stack([np.convolve(np.interp(times, arrivals, angles), average) for angles in waypoints.T])
