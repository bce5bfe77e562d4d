"""One joint under the servo law, for many candidate parameter sets at once.

Candidates sit in SIMD lanes, so a whole finite-difference Jacobian costs little more than a single run.
Friction is applied by clipping, where the simulator hands it to MuJoCo.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import njit

from robot_bridge.servo import law
from robot_bridge.servo.law import HALF, ONE, ZERO, single
from robot_bridge.types import Array

Record: TypeAlias = Any  # Numba reads a record's fields as attributes.

LANES = 32
RING = 256  # Steps of history: enough for the longest delay plus the longest sample lag.
LOOK_AHEAD = 0.054
TINY = single(1e-12)
UNCHANGING = single(2e-5)  # rad of change in the error: a hundredth of a count
LONGEST_RELEASE_LEAD = 0.1  # s

CANDIDATE = (
    "torque_per_duty", "damping", "friction", "armature", "delay", "torque_limit", "speed_limit", "acceleration_limit",
    "load_friction", "drive_friction", "bearing_friction", "breakaway", "load_breakaway", "stribeck_speed",
    "duty_droop", "torque_bias", "coast_damping", "derivative_gain", "backlash", "stall_torque", "breakaway_time",
    "bearing_damping", "release_lead", "feedback_lag", "play_friction",
)  # fmt: skip
_MOTION = (
    "angle",
    "speed",
    "play",
    "load",
    "setpoint",
    "setpoint_speed",
    "smooth_error",
    "error_change",
    "position",
    "looseness",
)
_LOAD = ("gravity", "slope", "coupling", "inertia")
CANDIDATES = np.dtype([(name, single, (LANES,)) for name in (*CANDIDATE, *_MOTION, *_LOAD, "acceleration")])

OWN_ACCELERATION = -1.0
_SETTINGS = ("p", "d", "dead_zone", "startup_duty", "duty_cap", "hung_mass", "hung_inertia", "setpoint", "acceleration")
STRETCH = np.dtype([("first", np.int64), ("end", np.int64), *((name, single) for name in _SETTINGS)], align=True)
"""Rows that are simulated in one go. `acceleration` is rad/s^2, 0 for no limit, or OWN_ACCELERATION."""

_SIGNALS = ("goal", "powered", "angle", "supply")
ROW = np.dtype(
    [("t", float), ("goal_t", float), ("release_t", float), *((name, single) for name in _SIGNALS)], align=True
)
"""`release_t` is when the torque is next switched off."""


@law.stage
def _set_loads(c: Record, basis: Array, row: int, causes: Array) -> None:
    for n in range(LANES):
        c.gravity[n] = c.slope[n] = c.coupling[n] = c.inertia[n] = 0
    for cause in range(len(causes)):
        gravity, slope = basis[row, 0, cause], basis[row, 1, cause]
        coupling, inertia = basis[row, 2, cause], basis[row, 3, cause]
        for n in range(LANES):
            value = causes[cause, n]
            c.gravity[n] += gravity * value
            c.slope[n] += slope * value
            c.coupling[n] += coupling * value
            c.inertia[n] += inertia * value


@law.stage
def _step(c: Record, s: Record, sent: Record, felt: Record, release_in: float, dt: float) -> None:
    goal, on, measured, supply = sent.goal, sent.powered, felt.angle, felt.supply
    p, d, dead_zone, startup, cap = s.p, s.d, s.dead_zone, s.startup_duty, s.duty_cap
    hung_mass, hung_inertia = s.hung_mass, s.hung_inertia
    for n in range(LANES):
        top, acceleration = c.speed_limit[n], c.acceleration[n]
        setpoint, pace = law.advance_setpoint(c.setpoint[n], c.setpoint_speed[n], goal, top, acceleration, HALF * dt)
        c.setpoint[n], c.setpoint_speed[n] = law.advance_setpoint(setpoint, pace, goal, top, acceleration, HALF * dt)
    for n in range(LANES):
        speed, load = c.speed[n], c.load[n]
        powered = on * min(max((release_in - c.release_lead[n]) * (ONE / dt), ZERO), ONE)
        play = law.shift_play(c.play[n], speed, load, c.backlash[n], c.play_friction[n], dt)
        position = c.angle[n] + play
        setpoint = powered * c.setpoint[n] + (ONE - powered) * position
        error = law.past_dead_zone(
            setpoint - law.counting_lag(c.setpoint_speed[n]) - position + c.feedback_lag[n] * speed, dead_zone
        )
        smooth_error, change = law.follow_error(c.smooth_error[n], c.error_change[n], error, dt)
        duty = law.with_startup(law.feedback_duty(error, change, p, d * c.derivative_gain[n]), startup, p)
        torque = (
            powered * supply * law.motor_torque(duty, cap, c.torque_per_duty[n], c.duty_droop[n], c.torque_limit[n])
        )
        idle = c.friction[n] + c.bearing_friction[n] * hung_mass
        loaded = law.loaded_friction(torque, load, c.drive_friction[n], c.load_friction[n])
        looseness = law.loosened(c.looseness[n], speed, c.stribeck_speed[n], c.breakaway_time[n], dt)
        bound = law.friction_bound(idle, loaded, looseness, c.breakaway[n], c.load_breakaway[n])

        # Gravity is a sinusoid in the joint's own angle, known at the measured one.
        away = law.clip(c.angle[n] - measured, ONE)
        cosine = ONE - HALF * away * away
        pull = c.gravity[n] * cosine + c.slope[n] * away * (single(2 / 3) + single(1 / 3) * cosine) + c.coupling[n]
        drag = c.coast_damping[n] + powered * (c.damping[n] - c.coast_damping[n]) + c.bearing_damping[n] * hung_inertia
        torque -= law.stall_loss(torque, drag * speed, bound, supply * c.stall_torque[n])
        mobility = dt / (c.inertia[n] + c.armature[n])
        free = speed + (torque + c.torque_bias[n] - drag * speed - pull) * mobility
        new_speed = free - law.clip(free, bound * mobility)

        c.load[n] = pull + c.inertia[n] * (new_speed - speed) * (ONE / dt)
        c.angle[n] += new_speed * dt
        c.speed[n], c.play[n], c.position[n], c.setpoint[n] = new_speed, play, position, setpoint
        # These decay towards zero at rest, and subnormal numbers are slow.
        c.smooth_error[n], c.error_change[n], c.looseness[n] = smooth_error, change + TINY, looseness + TINY


@law.stage
def _all_stuck(c: Record, positions_before: Array) -> bool:
    """Whether further steps would change nothing but the looseness, as long as the goal and the load stay."""
    if c.speed[0] or c.setpoint_speed[0]:
        return False
    motion = ZERO
    for n in range(LANES):
        motion += abs(c.speed[n]) + abs(c.setpoint_speed[n]) + abs(c.position[n] - positions_before[n])
        motion += max(abs(c.error_change[n]) - UNCHANGING, ZERO)
    return bool(motion == ZERO)


@law.stage
def _same_goal(row: Record, other: Record) -> bool:
    return bool(row.goal == other.goal and row.powered == other.powered)


@law.stage
def _stick(c: Record, seconds: float) -> None:
    for n in range(LANES):
        c.looseness[n] = law.loosened(c.looseness[n], ZERO, c.stribeck_speed[n], c.breakaway_time[n], seconds)


@njit(cache=True, fastmath=True, error_model="numpy")
def simulate(
    candidates: Array, stretches: Array, rows: Array, basis: Array, causes: Array, dt: float, out: Array
) -> None:
    """Fill `out`, shape (rows, LANES), with each candidate's reading at each row of each stretch, in steps of `dt`.

    `basis` (rows, 4, causes) times `causes` (causes, LANES) gives the load terms. The law does not depend on the
    time of day, so a delay is a shift in when the result is read; that keeps its gradient smooth.
    Joints mostly stand still, and then one step for each row is enough.
    """
    c = candidates[0]
    ring = np.empty((RING, LANES), single)
    for index in range(len(stretches)):
        s = stretches[index]
        start = rows[s.first]
        for n in range(LANES):
            c.angle[n], c.setpoint[n], c.smooth_error[n] = start.angle, s.setpoint, s.setpoint - start.angle
            c.speed[n] = c.play[n] = c.load[n] = c.setpoint_speed[n] = c.error_change[n] = c.looseness[n] = 0
            c.acceleration[n] = c.acceleration_limit[n] if s.acceleration < 0 else s.acceleration
        goal_row, load_row, out_row, step = s.first, s.first, s.first, 0
        is_stuck, skipped = False, 0
        while out_row < s.end:
            now = start.t + step * dt
            while goal_row + 1 < s.end and rows[goal_row + 1].goal_t <= now + dt / 2:
                goal_row, is_stuck = goal_row + 1, is_stuck and _same_goal(rows[goal_row], rows[goal_row + 1])
            was = load_row
            while load_row + 1 < s.end and rows[load_row].t + rows[load_row + 1].t < 2 * (now + c.delay[0]):
                load_row += 1
            if load_row != was or step == 0:
                _set_loads(c, basis, load_row, causes)
                is_stuck = False
            if is_stuck:
                skipped += 1
            else:
                if skipped:
                    _stick(c, single(skipped * dt))
                release_in, skipped = single(rows[goal_row].release_t - now), 0
                _step(c, s, rows[goal_row], rows[load_row], release_in, single(dt))
                is_stuck = (
                    step > 0 and release_in > LONGEST_RELEASE_LEAD and _all_stuck(c, ring[(step - 1) & (RING - 1)])
                )
            for n in range(LANES):
                ring[step & (RING - 1), n] = c.position[n]

            while out_row < s.end and rows[out_row].t + LOOK_AHEAD <= now:
                elapsed = rows[out_row].t - start.t
                for n in range(LANES):
                    at = max((elapsed - c.delay[n]) * (1 / dt), 0.0)
                    whole = int(at)
                    before, after = ring[whole & (RING - 1), n], ring[(whole + 1) & (RING - 1), n]
                    out[out_row, n] = before + single(at - whole) * (after - before)
                out_row += 1
            step += 1
