"""The published width experiment's robot: one torque-controlled joint that carries a link.

The kernel repeats what MuJoCo does for one hinge (soft dry friction, implicit damping), a hundred times faster.
"""

import math

import numpy as np
from numba import njit

from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.profile.sampling import Range
from robot_bridge.types import Array

TIMESTEP, DURATION = 0.002, 3.0
ARMATURE, DAMPING, FRICTION, TORQUE_LIMIT = 0.028, 0.6, 0.052, 2.94
LINK_MASS, LINK_CENTRE = 0.5, 0.15
LINK_INERTIA = LINK_MASS * LINK_CENTRE**2  # Not published. A point mass gives the published nominal error at w = 0.
NOMINAL_DELAY, DELAY_PER_WIDTH = 0.005, 0.04
UNSEEN = {"mass": (1.10, 1.39), "damping": (0.80, 1.56), "friction": (1.02, 2.48), "delay": (0.0155, 0.0288)}

# From MuJoCo's default solimp and solref for a friction constraint.
IMPEDANCE = 0.9
FRICTION_RATE = 2 / (0.95 * 0.02)


class TorqueJoint:
    """The controller is torque = Kp (q_ref - q) + Kd (v_ref - v) + kg cos(q_ref), on readings that are late.

    A candidate is (log Kp, log Kd, kg). A robot is factors on mass, damping and friction, then the delay in seconds.
    """

    name = "The published experiment's torque-controlled joint"
    parameters = tuple(UNSEEN)
    success = math.radians(2)
    start = np.array([math.log(20), math.log(0.5), 0.5])
    spread = np.array([1.0, 1.0, 0.5])
    usual_widths = (0, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2)
    usual_robots, extra_spread = 10, 0.02
    published = {
        0.0: np.array([math.log(117.4), math.log(0.914), 0.679]),
        0.5: np.array([math.log(55.4), math.log(3.244), 0.563]),
    }

    def ranges(self, width: float, only: str | None = None) -> list[Range]:
        def width_of(parameter: str) -> float:
            return width if only in (None, parameter) else 0.0

        factors = [
            Range(
                parameter=name,
                centre=1,
                low=2 ** -width_of(name),
                high=2 ** width_of(name),
                distribution="log_uniform",
                operation="scale",
            )
            for name in ("mass", "damping", "friction")
        ]
        longest = NOMINAL_DELAY + DELAY_PER_WIDTH * width_of("delay")
        return [*factors, Range(parameter="delay", centre=NOMINAL_DELAY, low=NOMINAL_DELAY, high=longest)]

    def unseen(self, count: int, seed: int) -> Array:
        """Only the bounds are published. A Sobol set fills them evenly, so that luck matters less than in 32 draws."""
        from scipy.stats import qmc  # Slow to import, and tuning an arm has no use for it.

        return qmc.scale(qmc.Sobol(len(UNSEEN), seed=seed).random(count), *np.transpose(list(UNSEEN.values())))

    def errors(self, candidates: Array, robots: Array, seed: int = 0) -> Array:
        gains = np.column_stack([np.exp(candidates[:, :2]), candidates[:, 2]])
        return tracking_errors(gains, robots)

    def gains(self, candidate: Array) -> dict[str, float]:
        return {"kp": math.exp(candidate[0]), "kd": math.exp(candidate[1]), "kg": float(candidate[2])}


def reference() -> tuple[Array, Array]:
    """The angle and speed to follow, at each step."""
    t = np.arange(round(DURATION / TIMESTEP)) * TIMESTEP
    slow, fast = 2 * np.pi * 0.4, 2 * np.pi * 1.1
    angle = 0.5 * np.sin(slow * t) + 0.25 * np.sin(fast * t + 1)
    return angle, 0.5 * slow * np.cos(slow * t) + 0.25 * fast * np.cos(fast * t + 1)


def tracking_errors(gains: Array, robots: Array) -> Array:
    """RMS radians for each row of (Kp, Kd, kg) on each robot, shape (gains, robots). Runs start on the reference."""
    return _simulate(np.ascontiguousarray(gains, float), np.ascontiguousarray(robots, float), *reference())


@njit(cache=True, error_model="numpy")
def _simulate(gains: Array, robots: Array, wanted: Array, wanted_speed: Array) -> Array:
    errors = np.zeros((len(gains), len(robots)))
    angle, speed = np.empty(len(wanted) + 1), np.empty(len(wanted) + 1)
    angle[0], speed[0] = wanted[0], wanted_speed[0]
    level = np.cos(wanted)
    for row, column in np.ndindex(errors.shape):
        kp, kd, kg = gains[row]
        mass, damping, friction, delay = robots[column]
        inertia, drag, bound = ARMATURE + mass * LINK_INERTIA, damping * DAMPING, friction * FRICTION
        for step in range(len(wanted)):
            seen = max(step - delay / TIMESTEP, 0.0)
            torque = kp * (wanted[step] - _between(angle, seen)) + kd * (wanted_speed[step] - _between(speed, seen))
            torque = min(max(torque + kg * level[step], -TORQUE_LIMIT), TORQUE_LIMIT)
            torque -= mass * LINK_MASS * GRAVITY * LINK_CENTRE * math.cos(angle[step]) + drag * speed[step]
            holding = -IMPEDANCE * (torque + inertia * FRICTION_RATE * speed[step])
            torque += min(max(holding, -bound), bound)
            speed[step + 1] = speed[step] + TIMESTEP * torque / (inertia + TIMESTEP * drag)
            angle[step + 1] = angle[step] + TIMESTEP * speed[step + 1]
            errors[row, column] += (wanted[step] - angle[step]) ** 2
    return np.sqrt(errors / len(wanted))


@njit(inline="always")
def _between(past: Array, step: float) -> float:
    return past[int(step)] + (step - int(step)) * (past[math.ceil(step)] - past[int(step)])
