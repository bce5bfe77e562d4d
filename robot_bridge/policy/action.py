"""The one action pipeline: from a network's output to joint targets, for one robot or a thousand."""

import numpy as np

from robot_bridge.policy.joints import JointMap
from robot_bridge.policy.observation import open_bounds
from robot_bridge.types import Array


class Actor:
    """`target`, shape (robots, joints), is the last target as the policy sees it: before the joint limits."""

    def __init__(self, joints: JointMap, robots: int) -> None:
        self._action = action = joints.contract.action
        driven = joints.driven
        self._driven = slice(None) if np.array_equal(driven, np.arange(len(joints.gain))) else driven
        self._start = joints.start_pose
        self._low, self._high = joints.robot.limits.T[:, None].copy()
        self.target = np.tile(self._start, (robots, 1))

        # Everything is folded into radians here, whatever the contract's units.
        gain = joints.gain[None, driven]
        base = {"absolute": -joints.bias / joints.gain, "offset": joints.default_pose}.get(action.mode)
        origin = 0.0 if base is None else base[driven]
        self._scale, self._offset = action.scale / gain, origin + action.offset / gain
        self._clip = open_bounds(action.clip)
        self._target_clip = None
        if action.target_clip:
            each = action.target_clip if isinstance(action.target_clip[0], tuple) else (action.target_clip,)
            bounds = np.array([open_bounds(pair) for pair in each]).T[:, None]
            self._target_clip = np.sort(origin + bounds / gain, axis=0)
        self._binary = [
            (list(driven).index(joints.indices([name])[0]), angles) for name, angles in action.binary.items()
        ]
        self._stride = action.speed_limit / joints.contract.rate if action.speed_limit else None

    def reset(self, rows: Array | slice) -> None:
        """Put the last target of these robots back at the start pose."""
        self.target[rows] = self._start

    def clipped(self, action: Array) -> Array:
        """Shape (robots, driven joints). An infinite action becomes NaN, so that no clip can hide it."""
        action = action.astype(float)
        action[np.isinf(action)] = np.nan
        return _clip(action, *self._clip) if self._action.clip else action

    def act(self, action: Array, position: Array) -> Array:
        """Targets in radians, shape (robots, joints), inside the joint limits. NaN passes through."""
        last = self.target[:, self._driven]
        wanted = action * self._scale + self._offset
        if self._target_clip is not None:
            _clip(wanted, *self._target_clip)
        if self._action.mode == "incremental":
            wanted = _clip(wanted + last, self._low[:, self._driven], self._high[:, self._driven])
        elif self._action.mode == "relative":
            wanted += position[..., self._driven]
        for column, (negative, otherwise) in self._binary:
            wanted[:, column] = negative + (otherwise - negative) * np.heaviside(action[:, column], 1)
        if self._action.smoothing:
            wanted += self._action.smoothing * (last - wanted)
        if self._stride:
            _clip(wanted, last - self._stride, last + self._stride)
        self.target[:, self._driven] = wanted
        return _clip(self.target.copy(), self._low, self._high)


def _clip(values: Array, low: Array | float, high: Array | float) -> Array:
    """In place. On small arrays `np.clip` takes several times as long."""
    return np.minimum(np.maximum(values, low, out=values), high, out=values)
