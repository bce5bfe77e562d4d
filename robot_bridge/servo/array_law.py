"""The servo law for arrays of any library, as a trainer runs it around a plain position actuator.

Exported trainer files carry this module's source, so it imports nothing of ours. Each function's `xp` is the array
namespace: `numpy`, `jax.numpy` or `torch`. The tests hold its constants and its motion to those of `law.py`.
"""

import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

Tensor: TypeAlias = Any  # An array of `xp`, of shape (..., joints) unless stated. The libraries share no type.

COUNT = 2 * math.pi / 4096  # rad
CREEP_SPEED = 50 * COUNT  # rad/s. The setpoint never moves more slowly.
SETPOINT_TICK = 0.001  # s. The firmware's. A longer one trains faster, and overshoots differently.
STOPPING_TICKS = 3  # A setpoint that needs longer to stop runs past its goal and comes back.
D_WINDOW = 0.02  # s over which the D term measures the error's change.
D_FILTER_RATE = 2.4 / D_WINDOW  # 1/s. It gives the filter the mean and variance of that window's delay.
SLIDING_SPEED = 0.01  # rad/s above which the joint's constant friction is fully at work.
STALL_BEND = 0.2  # The shaft's torque starts to bend this share below the stall torque.
GRIP_TIME = 0.25  # s that a jaw pushes without moving before it eases to its grip.
GRIP_STILL, GRIP_SLIP = 0.035, 0.15  # rad that it may move meanwhile, and afterwards.


class ServoState(NamedTuple):
    """What the servos remember between physics steps.

    Attributes:
        past: The recent setpoints, newest first, of shape (..., joints, steps), in rad.
        rate: The setpoint's speed, in rad/s.
        smooth: The D term's filtered error, in rad.
        change: That error's change over `D_WINDOW`, in rad.
        speed: The joint's speed at the last step, in rad/s.
        torque: The torque that was asked of the actuator at the last step, in N m.
        looseness: How far the gears are shaken loose, from 0 to 1.
        pushed_for: Seconds that a jaw has pushed without moving, negative towards smaller angles.
        pushed_at: Where it began to, in rad.
    """

    past: Tensor
    rate: Tensor
    smooth: Tensor
    change: Tensor
    speed: Tensor
    torque: Tensor
    looseness: Tensor
    pushed_for: Tensor
    pushed_at: Tensor


def start_servos(xp: ModuleType, position: Tensor, longest_delay: float, dt: float) -> ServoState:
    """Servos at rest at `position` (rad), with room for `longest_delay` (s) at physics steps of `dt` (s)."""
    past = xp.stack([position] * (int(longest_delay / dt) + 2), axis=-1)
    return ServoState(past, *[xp.zeros_like(position)] * (len(ServoState._fields) - 1))


def limit_grip(
    xp: ModuleType, pushed_for: Tensor, pushed_at: Tensor, goal: Tensor, position: Tensor, error: Tensor, dt: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The host's rule that a jaw which has closed on something holds it with a goal just `error` rad further on.

    Returns `pushed_for` and `pushed_at` after `dt` seconds more, and the goal that the host would send.
    """
    beyond = goal - position
    leeway = xp.where(abs(pushed_for) >= GRIP_TIME, GRIP_SLIP, GRIP_STILL)
    goes_on = (abs(beyond) > error) & (pushed_for * beyond >= 0) & (abs(position - pushed_at) <= leeway)
    pushed_for = xp.where(goes_on, pushed_for + dt * xp.sign(beyond), 0.0)
    eased = xp.where(abs(pushed_for) >= GRIP_TIME, position + xp.sign(beyond) * error, goal)
    return pushed_for, xp.where(goes_on, pushed_at, position), eased


def advance_setpoint(
    xp: ModuleType,
    setpoint: Tensor,
    rate: Tensor,
    goal: Tensor,
    speed_limit: Tensor,
    acceleration_limit: Tensor,
    dt: float,
) -> tuple[Tensor, Tensor]:
    """One tick of the firmware's trapezoid towards `goal`. Returns the new setpoint and its rate.

    An `acceleration_limit` of 0 is no limit.
    """
    direction = xp.where(goal >= setpoint, 1.0, -1.0)
    distance, approach, gain = abs(goal - setpoint), rate * direction, acceleration_limit * dt
    braking = approach * approach / 2 >= acceleration_limit * distance
    onward = xp.minimum(xp.clip(approach + xp.where(braking, -gain, gain), CREEP_SPEED, None), speed_limit)
    approach = xp.where(approach < 0, approach + gain, onward)
    approach = xp.where(gain > 0, approach, speed_limit)
    can_stop = (gain <= 0) | (approach <= CREEP_SPEED + STOPPING_TICKS * gain)
    arrived = (approach * dt >= distance) & can_stop
    return xp.where(arrived, goal, setpoint + direction * approach * dt), xp.where(arrived, 0.0, direction * approach)


def delayed(xp: ModuleType, past: Tensor, steps: Tensor) -> Tensor:
    """The setpoint as it was `steps` physics steps ago, which need not be a whole number."""
    age = xp.cumsum(xp.ones_like(past), axis=-1) - 1
    weights = xp.clip(1 - abs(age - steps[..., None]), 0, None)
    return (past * weights).sum(axis=-1)


def motor_torque(xp: ModuleType, params: Mapping[str, Tensor], error: Tensor, change: Tensor) -> Tensor:
    """The motor's torque in N m, for an `error` beyond the dead zone and its `change` over `D_WINDOW`, in rad."""
    effort = error + params["lead"] * params["derivative_gain"] * change  # The duty, as radians of error.
    effort = effort + params["startup"] * xp.clip(effort / COUNT, -1, 1)
    duty = xp.clip(abs(effort) * params["duty_per_radian"], 0, 1)
    torque = params["stiffness"] * effort * (1 - params["duty_droop"] * duty)
    return xp.clip(torque, -params["torque_limit"], params["torque_limit"])


def stall_loss(xp: ModuleType, torque: Tensor, back_emf: Tensor, friction: Tensor, stall_torque: Tensor) -> Tensor:
    """What is lost of the motor's `torque` under a heavy load, so that the shaft levels off at `stall_torque`.

    A `stall_torque` of 0 is no limit. All are in N m.
    """
    shaft = abs(torque) - xp.clip(back_emf * xp.sign(torque), 0, None) - friction
    bend = STALL_BEND * stall_torque
    over = xp.clip(shaft - stall_torque + bend, 0, None)
    rounded = xp.minimum(over, 2 * bend)
    return xp.sign(torque * stall_torque) * (over - rounded + rounded * rounded / (4 * bend + 1e-9))


def loosened(xp: ModuleType, looseness: Tensor, params: Mapping[str, Tensor], speed: Tensor, dt: float) -> Tensor:
    """The next `looseness`. Speed shakes the gears loose at once, and they take a while to stick again."""
    now = 1 - 1 / (1 + (speed / params["stribeck_speed"]) ** 2)
    return now + xp.clip(looseness - now, 0, None) * params["breakaway_time"] / (params["breakaway_time"] + dt)


def gear_losses(
    xp: ModuleType, state: ServoState, params: Mapping[str, Tensor], motor: Tensor, speed: Tensor, dt: float
) -> Tensor:
    """The torque of the `stall_loss`, and of dry friction beyond the joint's constant share, in N m.

    That friction grows with load, and peaks at standstill.
    """
    drag, rotor = params["damping"] * speed, params["armature"] / dt
    # The shaft's load is whatever of the last step's torque did not go into the servo itself.
    load = state.torque - drag - rotor * (speed - state.speed) - params["friction"] * xp.tanh(speed / SLIDING_SPEED)
    loaded = params["drive_friction"] * abs(motor) + params["load_friction"] * abs(load)
    slowness = 1 - state.looseness
    bound = loaded + slowness * (params["breakaway"] * params["friction"] + params["load_breakaway"] * loaded)
    lost = stall_loss(xp, motor, drag, bound + params["friction"], params["stall_torque"])
    # Up to that bound, friction gives what would stop the rotor.
    return xp.clip(load + drag - motor + lost - params["torque_bias"] - rotor * speed, -bound, bound) - lost


def advance_servos(
    xp: ModuleType,
    state: ServoState,
    params: Mapping[str, Tensor],
    goal: Tensor,
    position: Tensor,
    speed: Tensor,
    dt: float,
) -> tuple[ServoState, Tensor]:
    """What a position actuator lacks, for one physics step. Returns the next state, and the actuators' control in rad.

    The actuator must have the `stiffness` and `torque_limit` of `params`, and its joint the `damping`, `friction`
    and `armature`.

    Args:
        xp: The array namespace.
        state: From `start_servos`, or from the last step.
        params: A profile's servo parameters and `loop_latency`, in SI units, and the firmware's feedback:
            `duty_per_radian`, `lead` (the D term's weight), and `dead_zone` and `startup` in rad. With a
            `grip_error`, in rad, the goals pass through `limit_grip`.
        goal: The goal that the host has sent, in rad.
        position: The joint's angle, in rad.
        speed: The joint's speed, in rad/s.
        dt: The physics step, in s.
    """
    pushed_for, pushed_at = state.pushed_for, state.pushed_at
    if "grip_error" in params:
        pushed_for, pushed_at, goal = limit_grip(xp, pushed_for, pushed_at, goal, position, params["grip_error"], dt)
    setpoint, rate = state.past[..., 0], state.rate
    ticks = max(round(dt / SETPOINT_TICK), 1)
    for _ in range(ticks):
        limits = params["speed_limit"], params["acceleration_limit"]
        setpoint, rate = advance_setpoint(xp, setpoint, rate, goal, *limits, dt / ticks)
    past = xp.concatenate([setpoint[..., None], state.past[..., :-1]], axis=-1)

    error = delayed(xp, past, (params["delay"] + params["loop_latency"]) / dt) - position
    error = error + params["feedback_lag"] * speed
    error = error - xp.clip(error, -params["dead_zone"], params["dead_zone"])
    change = state.change + (error - state.smooth - state.change) * min(D_FILTER_RATE * dt, 1)
    smooth = state.smooth + change * dt / D_WINDOW

    state = state._replace(looseness=loosened(xp, state.looseness, params, speed, dt))
    motor = motor_torque(xp, params, error, change)
    torque = motor + params["torque_bias"] + gear_losses(xp, state, params, motor, speed, dt)
    torque = xp.clip(torque, -params["torque_limit"], params["torque_limit"])

    speed = 1 * speed  # A copy, since the simulator may reuse its array.
    state = ServoState(past, rate, smooth, change, speed, torque, state.looseness, pushed_for, pushed_at)
    return state, position + torque / params["stiffness"]
