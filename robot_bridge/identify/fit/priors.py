"""What is believed before the data: each unknown's centre, and the causes that move several of them together."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robot_bridge.calibration.model import UNKNOWN_ZERO
from robot_bridge.profile.parameters import MASS, PARAMETERS
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

Key = tuple[str, str]
"""A parameter and its joint or body; "" for the whole robot."""

LINEAR = ("delay", "torque_bias", "zero_offset", "payload")  # The rest are fitted as logarithms.
TORQUE_SCALED = (
    MASS, "payload", "stiffness", "damping", "friction", "armature", "torque_limit", "coast_damping",
    "bearing_friction", "torque_bias", "stall_torque", "play_friction",
)  # fmt: skip
EARLIEST_DELAY = -0.04  # A joint that is read late seems to answer early.

# Standard deviations: between batches of servos, and between servos of one robot.
SPREADS = {
    "stiffness": (0.45, 0.06),
    "torque_limit": (0.08, 0.02),  # Beyond what follows from stiffness: the firmware ties the two.
    "stall_torque": (0.12, 0.03),  # One bench found 16 % more than the catalogue.
    "damping": (0.35, 0.06),  # Beyond the half that follows from stiffness.
    "friction": (0.7, 0.3),
    "armature": (0.4, 0.05),
    "delay": (0.02, 0.002),
    "speed_limit": (0.25, 0.02),
    "acceleration_limit": (0.2, 0.02),
    "load_friction": (1.0, 0.3),
    "drive_friction": (0.5, 0.15),
    "bearing_friction": (1.0, 0.3),
    "bearing_damping": (1.5, 0.3),
    "breakaway": (0.8, 0.3),
    "load_breakaway": (0.8, 0.3),
    "stribeck_speed": (0.6, 0.1),
    "breakaway_time": (1.2, 1.0),
    "duty_droop": (0.8, 0.1),
    "torque_bias": (0.02, 0.02),
    "coast_damping": (0.7, 0.2),
    "derivative_gain": (0.15, 0.02),
    "feedback_lag": (0.7, 0.05),
    "backlash": (0.7, 0.4),
    "play_friction": (1.5, 0.3),
    "release_lead": (1.0, 0.05),
    "zero_offset": (0.0, 0.04),
}
# On an arm these also stand in for how its links ring, which differs far more between joints than servos do.
ARM_SPREADS = {"breakaway": (0.8, 0.6), "load_breakaway": (0.8, 0.6), "stribeck_speed": (0.6, 0.5)}
FOLLOWS_STIFFNESS = {"torque_limit": 1.0, "damping": 0.5}
ZERO_SHARE = 0.6  # Of a zero's bound, as a standard deviation: the 90 % interval then reaches the bound.
ALL_LINKS_SPREAD, ONE_LINK_SPREAD = 0.05, 0.08

# Finite differences must be wide enough to cross stick-slip.
DEFAULT_STEP = 0.04
STEPS = {"delay": 0.001, "zero_offset": 0.04, "payload": 0.008, "torque_bias": 0.01, "acceleration_limit": 0.01}
STEPS |= dict.fromkeys(("friction", "load_friction", "derivative_gain"), 0.1)
STEPS |= dict.fromkeys(("drive_friction", "bearing_friction", "coast_damping", "stribeck_speed"), 0.2)
STEPS |= dict.fromkeys(("breakaway", "load_breakaway", "duty_droop", "backlash"), 0.3)
STEPS |= dict.fromkeys(("bearing_damping", "breakaway_time", "release_lead", "feedback_lag", "play_friction"), 0.3)

# Below this the law judders. So do real joints, but nothing can predict a judder's phase.
SLOWEST_STRIBECK = 0.2


@dataclass(frozen=True)
class Prior:
    """A Gaussian belief: the unknowns are `centre + loadings @ causes`, for independent causes of unit variance.

    Attributes:
        keys: What each unknown is.
        centre: Its value, or for a `logarithmic` one the value's logarithm. `steps`, `low` and `high` are alike.
        loadings: Shape (keys, causes).
        causes: Those with a joint as their target are that servo's departure from its siblings.
        scale_is_free: Whether every load is an unknown, so that the motion cannot set the torque scale.
        may_stand_out: The causes whose variance the data may widen.
        logarithmic: Which unknowns are logarithms.
        steps: For finite differences.
        low: The least that each may be.
        high: The most.
    """

    keys: list[Key]
    centre: Array
    loadings: Array
    causes: list[Key]
    scale_is_free: bool
    may_stand_out: Array
    logarithmic: Array
    steps: Array
    low: Array
    high: Array

    @property
    def spreads(self) -> Array:
        """Each unknown's standard deviation."""
        return np.linalg.norm(self.loadings, axis=1)

    def torque_scale(self, unknowns: Array) -> Array:
        """The direction in which every mass and torque grows alike, which changes no motion."""
        scaled = np.array([parameter in TORQUE_SCALED for parameter, _ in self.keys])
        return scaled * np.where(self.logarithmic, 1, unknowns)

    def values(self, unknowns: Array) -> Array:
        """`unknowns` in their parameters' own units."""
        return np.where(self.logarithmic, np.exp(unknowns), unknowns)


def _bounds(parameter: str, earliest_delay: float) -> tuple[float, float]:
    lowest, highest = PARAMETERS[parameter].bounds
    lowest = SLOWEST_STRIBECK if parameter == "stribeck_speed" else lowest
    if parameter in LINEAR:
        return earliest_delay if parameter == "delay" else lowest, highest
    return math.log(1.01 * lowest + 1e-5), math.log(0.95 * highest)


def make_prior(
    params: RobotParams,
    spreads: Mapping[str, tuple[float, float]],
    *,
    links: Sequence[str] = (),
    payload_spread: float = 0.0,
    mass_spread: float = 1.0,
    known_load: bool = False,
    earliest_delay: float = EARLIEST_DELAY,
    firm: Sequence[str] = ("zero_offset", "torque_bias"),
    zero_bounds: Array | None = None,
    near_stall: Collection[str] = (),
) -> Prior:
    """A prior around `params`, over each joint's parameters in `spreads`, the mass of `links`, and perhaps the payload.

    `mass_spread` scales how far link masses may be from the model's. No data widen the spreads of `firm` parameters.
    `zero_bounds` are a calibration's, in rad, and widen the zeros' spreads. The stall torque is an unknown only for
    the joints `near_stall`.
    """
    entries: dict[Key, tuple[float, dict[Key, float]]] = {}
    for index, joint in enumerate(params.robot.joint_names):
        for parameter in spreads:
            value = params.value(parameter, joint)
            if parameter not in LINEAR and value <= 0:
                continue
            if parameter == "stall_torque" and joint not in near_stall:
                continue
            shares = {parameter: 1.0, "stiffness": FOLLOWS_STIFFNESS.get(parameter, float(parameter == "stiffness"))}
            loadings = {
                (cause, target): share * spread
                for cause, share in shares.items()
                for target, spread in zip(("", joint), spreads[cause], strict=True)
            }
            # An unswept joint's zero could be anywhere, which no linear term expresses and no load would show.
            if parameter == "zero_offset" and zero_bounds is not None and zero_bounds[index] < UNKNOWN_ZERO:
                loadings[parameter, joint] = math.hypot(loadings[parameter, joint], ZERO_SHARE * zero_bounds[index])
            entries[parameter, joint] = (value if parameter in LINEAR else math.log(value), loadings)
    for link in links:
        loadings = {
            (MASS, ""): mass_spread * ALL_LINKS_SPREAD,
            (f"{MASS} of {link}", ""): mass_spread * ONE_LINK_SPREAD,
        }
        entries[MASS, link] = (math.log(params.value(MASS, link)), loadings)
    if payload_spread:
        entries["payload", ""] = (params.world["payload"], {("payload", ""): payload_spread})

    causes = list({cause: None for _, loadings in entries.values() for cause, size in loadings.items() if size})
    low, high = np.array([_bounds(parameter, earliest_delay) for parameter, _ in entries]).T
    return Prior(
        keys=list(entries),
        centre=np.array([centre for centre, _ in entries.values()]),
        loadings=np.array([[loadings.get(cause, 0.0) for cause in causes] for _, loadings in entries.values()]),
        causes=causes,
        scale_is_free=bool(links) and not known_load,
        may_stand_out=np.array([bool(target) and parameter not in firm for parameter, target in causes]),
        logarithmic=np.array([parameter not in LINEAR for parameter, _ in entries]),
        steps=np.array([STEPS.get(parameter, DEFAULT_STEP) for parameter, _ in entries]),
        low=low,
        high=high,
    )
