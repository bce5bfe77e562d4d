"""The servo law, one stage a function: goal, setpoint, duty, motor torque, friction.

The stages are scalar and their constants are single precision, so that the fitter can run sixteen candidates in one
SIMD register. Angles are radians and duty runs from -1 to 1. The equations are in docs/servo-model.md.
"""

from typing import Any

import numpy as np
from numba import njit

from robot_bridge.profile.variants import DUTY_PER_RADIAN, FULL_DUTY
from robot_bridge.robot.settings import RADIANS_PER_COUNT

single: Any = np.float32
ZERO, HALF, ONE = single(0), single(0.5), single(1)

FIRMWARE_TICK = 0.001
SPEED_WINDOW = 0.02
CREEP_SPEED = single(50 * RADIANS_PER_COUNT)
COUNTING_LAG = 0.35 * RADIANS_PER_COUNT
STOPPING_TICKS = single(3)
PLAY_MOBILITY = single(5)  # rad/s of drift across the gears' play, for each N m of load
STALL_BEND = single(0.2)  # The shaft's torque starts to bend this share below the stall torque.

stage = njit(inline="always", fastmath=True, error_model="numpy")


@stage
def clip(value: float, bound: float) -> float:
    """`value`, held within plus and minus `bound`."""
    return min(max(value, -bound), bound)


@stage
def advance_setpoint(
    setpoint: float, speed: float, goal: float, speed_limit: float, acceleration_limit: float, dt: float
) -> tuple[float, float]:
    """One tick of the firmware's trapezoid towards `goal`. Returns the new setpoint and its speed."""
    direction = ONE if goal >= setpoint else -ONE
    distance = abs(goal - setpoint)
    approach, gain = speed * direction, acceleration_limit * dt
    braking = HALF * approach * approach >= acceleration_limit * distance
    onward = min(max(approach + (-gain if braking else gain), CREEP_SPEED), speed_limit)
    approach = approach + gain if approach < ZERO else onward
    unlimited = acceleration_limit <= ZERO
    approach = speed_limit if unlimited else approach
    # A setpoint that is too fast to stop runs past its goal and comes back.
    arrived = (approach * dt >= distance) & (unlimited | (approach <= CREEP_SPEED + STOPPING_TICKS * gain))
    return (goal if arrived else setpoint + direction * approach * dt), (ZERO if arrived else direction * approach)


@stage
def counting_lag(setpoint_speed: float) -> float:
    """How far a moving setpoint trails on average, since the firmware shows a count only when nearly there."""
    return clip(setpoint_speed, single(COUNTING_LAG))


@stage
def past_dead_zone(error: float, dead_zone: float) -> float:
    """The part of `error` that the firmware acts on."""
    return error - clip(error, dead_zone)


@stage
def follow_error(smooth_error: float, error_change: float, error: float, dt: float) -> tuple[float, float]:
    """The error's change over SPEED_WINDOW, averaged over where the firmware's windows might start.

    This filter has the mean and variance of that average's delay. Returns its state and the change.
    """
    share = dt * single(1 / SPEED_WINDOW)
    error_change += (error - smooth_error - error_change) * (single(2.4) * share)
    return smooth_error + error_change * share, error_change


@stage
def feedback_duty(error: float, error_change: float, p: float, d: float) -> float:
    """P e / 4 + D Δe / 8 in the firmware's units, where Δe is the change over SPEED_WINDOW."""
    return single(DUTY_PER_RADIAN) * (p * error + HALF * d * error_change)


@stage
def with_startup(duty: float, startup_duty: float, p: float) -> float:
    """Add the start-up force. It fades in over one count of error, as it does on average between encoder steps."""
    return duty + startup_duty * clip(duty * (single(1 / (DUTY_PER_RADIAN * RADIANS_PER_COUNT)) / p), ONE)


@stage
def motor_torque(duty: float, duty_cap: float, torque_per_duty: float, duty_droop: float, torque_limit: float) -> float:
    """N m at the shaft for this duty, before damping and friction."""
    torque = duty * torque_per_duty * (ONE - duty_droop * min(abs(duty), ONE))
    return clip(torque, torque_limit * min(duty_cap * single(1 / FULL_DUTY), ONE))


@stage
def loaded_friction(torque: float, load: float, drive_friction: float, load_friction: float) -> float:
    """Dry friction from the force between the teeth. `load` is the torque that the shaft hands to the link."""
    return drive_friction * abs(torque) + load_friction * abs(load)


@stage
def loosened(looseness: float, speed: float, stribeck_speed: float, breakaway_time: float, dt: float) -> float:
    """How far the gears are shaken loose, from 0 to 1. Speed does it at once, and they take a while to stick again."""
    now = speed * speed / (stribeck_speed * stribeck_speed + speed * speed)
    return now + max(looseness - now, ZERO) * breakaway_time / (breakaway_time + dt)


@stage
def friction_bound(idle: float, loaded: float, looseness: float, breakaway: float, load_breakaway: float) -> float:
    """The most that dry friction can hold: more at standstill than when sliding."""
    return idle + loaded + (ONE - looseness) * (breakaway * idle + load_breakaway * loaded)


@stage
def stall_loss(torque: float, back_emf: float, friction: float, stall_torque: float) -> float:
    """What is lost of the motor's `torque` under a heavy load, so that the shaft levels off at `stall_torque`.

    Light loads lose nothing, and neither does the top speed. A `stall_torque` of 0 is no limit. All are in N m.
    """
    direction = ONE if torque >= ZERO else -ONE
    shaft = abs(torque) - max(back_emf * direction, ZERO) - friction
    bend = STALL_BEND * stall_torque
    over = max(shaft - stall_torque + bend, ZERO)
    rounded = min(over, bend + bend)  # A parabola joins the straight line to the level one.
    loss = over - rounded + rounded * rounded / (single(4) * bend + single(1e-9))
    return direction * loss if stall_torque > ZERO else ZERO


@stage
def shift_play(play: float, speed: float, load: float, backlash: float, play_friction: float, dt: float) -> float:
    """Where the shaft sits in the gears' play: left behind when the motor turns, and pressed over by its load."""
    # While the motor works against the load, the load is a reaction and cannot push the shaft backwards.
    drift = PLAY_MOBILITY * (load - clip(load, play_friction)) if load * speed < single(1e-5) else ZERO
    return clip(play - (speed + drift) * dt, HALF * backlash)
