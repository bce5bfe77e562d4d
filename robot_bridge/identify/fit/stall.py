"""What a log shows of the most that a servo can lift.

Light loads say nothing of it: losses that only heavy ones cause take about half of the motor's torque. So the stall
torque stays at the published figure unless a joint came near that.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from robot_bridge.identify.fit.joint_series import Track
from robot_bridge.identify.fit.link_torques import COUPLING, GRAVITY_TORQUE, INERTIA
from robot_bridge.identify.fit.priors import SPREADS, Key
from robot_bridge.identify.fit.uncertainty import NINETY_PERCENT, Uncertainty
from robot_bridge.profile.profile import Estimate
from robot_bridge.profile.robot_params import RobotParams

SMOOTHING = 0.06  # s either side. Over less, accelerations are mostly a logger's jitter.
LIFTING = 0.05  # rad/s. Friction helps a joint to hold or lower more than it can lift.
SUSTAINED = 0.2  # s in all for which a torque must have been delivered.
NEAR_STALL = 0.8  # Of the published figure: where the shaft's torque begins to bend.


def seen_torque(track: Track, params: RobotParams, values: Mapping[Key, float]) -> float:
    """The largest load that the joint was seen to drive, in N m. `values` are fitted, and `params` gives the rest."""
    reach = max(round(SMOOTHING / track.row_interval), 1)
    if len(track.rows) <= 2 * reach:
        return 0.0
    causes = [values.get((name, target), params.value(name, target or None)) for name, target in track.loads.causes]
    terms = track.loads.basis @ np.array(causes, np.float32)
    earlier, now, later = slice(-2 * reach), slice(reach, -reach), slice(2 * reach, None)
    t, angle = track.rows["t"], track.rows["angle"]
    span = reach * track.row_interval
    speed = (angle[later] - angle[earlier]) / (2 * span)
    acceleration = (angle[later] - 2 * angle[now] + angle[earlier]) / span**2
    window = np.full(2 * reach + 1, 1 / (2 * reach + 1))
    pull = np.convolve(terms[:, GRAVITY_TORQUE] + terms[:, COUPLING], window, "valid")
    lifted = (pull + terms[now, INERTIA] * acceleration) * np.sign(speed)
    unbroken = np.abs(t[later] - t[earlier] - 2 * span) < span / 2
    driven = track.usable[now] & (track.rows["powered"][now] > 0) & (np.abs(speed) > LIFTING)
    largest = np.sort(lifted[unbroken & driven])[-math.ceil(SUSTAINED / track.row_interval) :]
    return max(float(largest[0]), 0.0) if len(largest) else 0.0


def near_stall(tracks: Sequence[Track], typical: RobotParams, values: Mapping[Key, float]) -> dict[str, float]:
    """The `seen_torque` of each joint that drove loads heavy enough to show its stall torque."""
    seen = {track.joint: seen_torque(track, typical, values) for track in tracks}
    return {joint: most for joint, most in seen.items() if most > NEAR_STALL * typical.value("stall_torque", joint)}


def published_stall(torque: float) -> Estimate:
    """A datasheet's stall torque, in N m, with the interval that real servos lie in."""
    factor = math.exp(NINETY_PERCENT * math.hypot(*SPREADS["stall_torque"]))
    return Estimate(value=torque, low=torque / factor, high=torque * factor, source="prior")


def output_torque(uncertainty: Uncertainty, joint: str, limit: Estimate, stall: Estimate) -> Estimate:
    """The load that the shaft can just lift: the stall torque, or what friction leaves of a lower `limit`."""
    names = ("torque_limit", "friction", "drive_friction", "load_friction")
    torque, friction, drive, load = uncertainty.draws([(name, joint) for name in names])
    output = np.maximum(torque * (1 - drive) - friction, 0) / (1 + load)
    low, value, high = np.quantile(output, [0.05, 0.5, 0.95]).tolist()
    low, high = min(low, value * limit.low / limit.value), max(high, value * limit.high / limit.value)
    return Estimate(value=value, low=low, high=high, source=limit.source).at_most(stall)
