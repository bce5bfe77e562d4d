"""What is believed of a walker before its walk is fitted: the usual spreads, and what a stand has shown."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from robot_bridge.errors import InputError
from robot_bridge.identify.fit.priors import SPREADS, Key, Prior, make_prior
from robot_bridge.identify.fit.solver import Evidence
from robot_bridge.identify.fit.uncertainty import Uncertainty
from robot_bridge.profile.parameters import ACCELEROMETER_BIAS, MASS, PARAMETERS
from robot_bridge.profile.robot_params import RobotParams

BODY = {  # The centre and standard deviation of each, in its unit.
    "com_x": (0.0, 0.012),
    "com_y": (0.0, 0.01),
    "com_z": (0.0, 0.015),
    "imu_roll": (0.0, 0.035),
    "imu_pitch": (0.0, 0.12),
    "imu_delay": (0.015, 0.015),
    **dict.fromkeys(ACCELEROMETER_BIAS, (0.0, 0.15)),
}
STEP = 0.25  # Of such a standard deviation, as a finite difference.
TRUNK_SPREAD = 0.12  # Of its mass's logarithm, beyond a link's: owners choose their own battery and computer.
TORQUE_LIMIT_SPREADS = 0.2, 0.03  # Wider than a stand's fit starts with, which can afford a second try.
# A stand's loads are so light that its fit of these is mostly the law's own error, and it is too sure of the next.
NOT_FROM_A_STAND = ("zero_offset", "drive_friction")
STANDS_ERROR = {MASS: 0.05, "torque_bias": 0.007}  # σ of a logarithm, and in N m.
UNTIMED_LATENCY = 0.012, 0.006  # s, and its σ. One real Duck wrote its goals 6 to 18 ms after reading.
WEIGHING_ERROR = 0.01  # A share.
POSSIBLE_WEIGHT = 0.6, 1.7  # Times the model's.
HEAVIEST_PAYLOAD = 0.7  # Likewise.


def usual_beliefs(params: RobotParams, mass_spread: float) -> Prior:
    """A prior over the servos, the links and BODY. `mass_spread` scales how far masses may be from the model's."""
    robot = params.robot
    spreads = SPREADS | {"torque_limit": TORQUE_LIMIT_SPREADS}
    prior = make_prior(params, spreads, links=robot.links, mass_spread=mass_spread, near_stall=robot.joint_names)
    prior = _with_cause(prior, ("trunk", ""), [(MASS, robot.links[0])], mass_spread * TRUNK_SPREAD)
    keys, (centres, sizes) = [(name, "") for name in BODY], np.array(list(BODY.values())).T
    low, high = np.array([PARAMETERS[name].bounds for name in BODY]).T
    return replace(
        prior,
        keys=[*prior.keys, *keys],
        centre=np.r_[prior.centre, centres],
        loadings=block_diag(prior.loadings, np.diag(sizes)),
        causes=[*prior.causes, *keys],
        may_stand_out=np.r_[prior.may_stand_out, np.zeros(len(keys), bool)],
        logarithmic=np.r_[prior.logarithmic, np.zeros(len(keys), bool)],
        steps=np.r_[prior.steps, STEP * sizes],
        low=np.r_[prior.low, np.minimum(low, -sizes)],  # An IMU that is read after the servos seems early.
        high=np.r_[prior.high, high],
    )


def after_stand(usual: Prior, stand: Uncertainty, trunk: str) -> Prior:
    """`usual`, with what a stand's fit knows in place of its own beliefs. No stand can weigh the trunk."""
    keys = stand.solution.prior.keys
    taken = [index for index, key in enumerate(keys) if key[0] not in NOT_FROM_A_STAND and key != (MASS, trunk)]
    rows = [usual.keys.index(keys[index]) for index in taken]
    centre, covariance = usual.centre.copy(), usual.loadings @ usual.loadings.T
    centre[rows], covariance[rows], covariance[:, rows] = stand.solution.unknowns[taken], 0, 0
    covariance[np.ix_(rows, rows)] = stand.covariance[np.ix_(taken, taken)]
    covariance[rows, rows] += [STANDS_ERROR.get(keys[index][0], 0.0) ** 2 for index in taken]
    return replace(
        usual,
        centre=centre,
        loadings=np.linalg.cholesky(covariance),
        causes=usual.keys,
        may_stand_out=np.zeros(len(centre), bool),
    )


def with_open_limits(prior: Prior) -> Prior:
    """After a stand that reached no torque limit, and so only took each from its servo's stiffness."""
    limits = [key for key in prior.keys if key[0] == "torque_limit"]
    return _with_cause(prior, ("ceiling", ""), limits, TORQUE_LIMIT_SPREADS[0])


def with_unknown_latency(prior: Prior) -> Prior:
    """For a walk that does not say when its goals were sent, so that every servo seems later by the same time."""
    delays = [key for key in prior.keys if key[0] == "delay"]
    later = np.array([UNTIMED_LATENCY[0] * (key in delays) for key in prior.keys])
    return _with_cause(replace(prior, centre=prior.centre + later), ("latency", ""), delays, UNTIMED_LATENCY[1])


def _with_cause(prior: Prior, cause: Key, keys: list[Key], spread: float) -> Prior:
    return replace(
        prior,
        loadings=np.column_stack([prior.loadings, [spread * (key in keys) for key in prior.keys]]),
        causes=[*prior.causes, cause],
        may_stand_out=np.r_[prior.may_stand_out, False],
    )


def check_weights(drawn: float, weight: float | None, payload: float) -> None:
    """Raise unless a robot whose model weighs `drawn` can weigh `weight` in all, and carry `payload`. All are in kg."""
    if payload > HEAVIEST_PAYLOAD * drawn:
        raise InputError(
            f"a robot of {drawn:.2f} kg cannot walk with a payload of {payload:g} kg.\n"
            "Give only what it carries as `payload`, in kg, and the whole robot's kg as `weight`."
        )
    if weight and not POSSIBLE_WEIGHT[0] < (weight - payload) / drawn < POSSIBLE_WEIGHT[1]:
        carried = f", and its payload {payload:g} kg" if payload else ""
        raise InputError(
            f"the robot cannot weigh {weight:g} kg, since its model weighs {drawn:.2f} kg{carried}.\n"
            "Give `weight` in kg, for the whole robot as it walked."
        )


def weighing(prior: Prior, link_masses: dict[str, float], weight: float) -> Evidence:
    """What it says of the links' masses that together they weigh `weight` kg. `link_masses` are the model's."""
    drawn = sum(link_masses.values())
    shares = np.array([link_masses[target] / drawn if name == MASS else 0 for name, target in prior.keys])
    return Evidence(np.outer(shares, shares) / WEIGHING_ERROR**2, shares * np.log(weight / drawn) / WEIGHING_ERROR**2)
