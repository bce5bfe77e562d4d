"""The servo law, one stage a function: goal, setpoint, duty, motor torque, friction.

The stages are scalar and free of branches, so that the fitter can run many candidates in one SIMD register.
Angles are radians and duty runs from -1 to 1. The equations are in docs/identification.md.
"""

import math

from numba import njit

from robot_bridge.profile.variants import DUTY_PER_RADIAN, FULL_DUTY
from robot_bridge.robot.settings import RADIANS_PER_COUNT

FIRMWARE_TICK = 0.001
SPEED_WINDOW = 0.02
CREEP_SPEED = 50 * RADIANS_PER_COUNT
STRIBECK_SPEED = 0.1
PLAY_MOBILITY = 5.0  # rad/s of drift across the gears' play, for each N m of load

stage = njit(inline="always", fastmath=True, error_model="numpy")


@stage
def clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@stage
def advance_setpoint(
    setpoint: float, speed: float, goal: float, speed_limit: float, acceleration_limit: float, dt: float
) -> tuple[float, float]:
    """One tick of the firmware's trapezoid towards `goal`. Returns the new setpoint and its speed."""
    direction = 1.0 if goal >= setpoint else -1.0
    distance = abs(goal - setpoint)
    approach = speed * direction
    if acceleration_limit <= 0:
        approach = speed_limit
    elif approach < 0:
        approach += acceleration_limit * dt
    else:
        braking = approach * approach >= 2 * acceleration_limit * distance
        approach += (-acceleration_limit if braking else acceleration_limit) * dt
        approach = min(max(approach, CREEP_SPEED), speed_limit)
    if approach * dt >= distance:
        return goal, 0.0
    return setpoint + direction * approach * dt, direction * approach


@stage
def past_dead_zone(error: float, dead_zone: float) -> float:
    return error - clip(error, dead_zone)


@stage
def follow_error(smooth_error: float, error_change: float, error: float, dt: float) -> tuple[float, float]:
    """The error's change over SPEED_WINDOW, averaged over where the firmware's windows might start.

    This filter has the mean and variance of that average's delay. Returns its state and the change.
    """
    error_change += (error - smooth_error - error_change) * (2.4 * dt / SPEED_WINDOW)
    return smooth_error + error_change * (dt / SPEED_WINDOW), error_change


@stage
def feedback_duty(error: float, error_change: float, p: float, d: float) -> float:
    """P e / 4 + D Δe / 8 in the firmware's units, where Δe is the change over SPEED_WINDOW."""
    return DUTY_PER_RADIAN * (p * error + 0.5 * d * error_change)


@stage
def with_startup(duty: float, startup_duty: float, p: float) -> float:
    """Add the start-up force. It fades in over one count of error, as it does on average between encoder steps."""
    return duty + startup_duty * clip(duty / (DUTY_PER_RADIAN * RADIANS_PER_COUNT * p), 1.0)


@stage
def motor_torque(duty: float, duty_cap: float, torque_per_duty: float, torque_limit: float) -> float:
    return clip(duty * torque_per_duty, torque_limit * min(duty_cap / FULL_DUTY, 1.0))


@stage
def friction_bound(
    torque: float,
    load: float,
    speed: float,
    friction: float,
    drive_friction: float,
    load_friction: float,
    breakaway: float,
) -> float:
    """The most that dry friction can hold. `load` is the torque that the shaft hands to the link."""
    sliding = friction + drive_friction * abs(torque) + load_friction * abs(load)
    return sliding * (1 + breakaway / (1 + (speed * (1 / STRIBECK_SPEED)) ** 2))


@stage
def shift_play(play: float, speed: float, load: float, backlash: float, dt: float) -> float:
    """Where the shaft sits in the gears' play: left behind when the motor turns, and pressed over by its load."""
    return clip(play - (speed + PLAY_MOBILITY * load) * dt, 0.5 * backlash)


@stage
def whole_counts(angle: float) -> float:
    return math.floor(angle / RADIANS_PER_COUNT + 0.5) * RADIANS_PER_COUNT
