"""The one action pipeline: from a network's output to joint targets, for one robot or a thousand."""

import numpy as np

from robot_bridge.policy.chunks import ChunkPlayer
from robot_bridge.policy.joints import JointMap
from robot_bridge.policy.observation import open_bounds
from robot_bridge.types import Array

TURN_SPEED = 2.0  # rad/s. A soft joint keeps up with this, so the policy sees little of the turn.


class Actor:
    """Turns a contract's actions into joint targets, and keeps the last ones.

    Attributes:
        target: The last target as the policy sees it, before the joint limits: rad, of shape (robots, joints).
        turn: What commands add to the targets of joints that also have an action, likewise; None while it is all 0.
            The policy never learnt to expect it, so it is kept out of `target` and of the angles that it observes.
    """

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
        self._binary: list[tuple[int, float, float, float]] = []
        for name, (below, otherwise, *threshold) in action.binary.items():
            (joint,) = joints.indices([name])
            below, otherwise = joints.to_robot([below, otherwise], joint)
            self._binary.append((list(driven).index(joint), below, otherwise, threshold[0] if threshold else 0.0))
        commanded = np.array(joints.indices(action.commanded) if action.commanded else [], int)
        columns = np.array([joints.contract.command_names.index(name) for name in action.commanded], int)
        has_action = np.isin(commanded, driven)
        self._commanded, self._commands = commanded[~has_action], columns[~has_action]
        self._turned, self._turn_commands = commanded[has_action], columns[has_action]
        self.turn: Array | None = None
        self._joints = joints
        self._smoothing = np.array(action.smoothing) if action.smoothing else None
        self._stride = None
        if action.speed_limit:
            speeds = action.speed_limit if isinstance(action.speed_limit, tuple) else (action.speed_limit,)
            self._stride = np.array([speed or np.inf for speed in speeds]) / joints.contract.rate
            self._stride = self._stride.item() if len(speeds) == 1 else self._stride

    def reset(self, rows: Array | slice) -> None:
        """Put the last target of these robots back at the start pose."""
        self.target[rows] = self._start
        if self.turn is not None:
            self.turn[rows] = 0.0

    def clipped(self, action: Array) -> Array:
        """The action, of shape (robots, driven joints), within its clip. Infinity becomes NaN, which no clip hides."""
        action = action.astype(float)
        if np.count_nonzero(is_infinite := np.isinf(action)):
            action[is_infinite] = np.nan
        return _clip(action, *self._clip) if self._action.clip else action

    def act(self, action: Array, position: Array, commands: Array, chunks: ChunkPlayer | None = None) -> Array:
        """Targets in radians, shape (robots, joints), inside the joint limits. NaN passes through.

        `chunks` is where the action came from, if it is one of a chunk.
        """
        last = self.target[:, self._driven]
        wanted = action * self._scale + self._offset
        if self._target_clip is not None:
            _clip(wanted, *self._target_clip)
        if self._action.mode == "incremental":
            wanted = _clip(wanted + last, self._low[:, self._driven], self._high[:, self._driven])
        elif self._action.mode == "relative":
            wanted += position[..., self._driven]
        elif chunks:  # The other modes give steps, which cannot jump.
            wanted = chunks.joined(wanted, last, self._scale)
        for column, below, otherwise, threshold in self._binary:
            wanted[:, column] = below + (otherwise - below) * np.heaviside(action[:, column] - threshold, 1)
        if self._smoothing is not None:
            wanted += self._smoothing * (last - wanted)
        if self._stride is not None:
            _clip(wanted, last - self._stride, last + self._stride)
        if chunks:
            wanted[chunks.holding] = last[chunks.holding]
        self.target[:, self._driven] = wanted
        if self._commanded.size:
            turn = commands[..., self._commands] / self._joints.gain[self._commanded]
            self.target[:, self._commanded] = self._joints.default_pose[self._commanded] + turn
        if self._turned.size:
            self._follow_commands(commands.take(self._turn_commands, axis=-1))
        return _clip(self.target.copy() if self.turn is None else self.target + self.turn, self._low, self._high)

    def action_for(self, target: Array, position: Array) -> Array:
        """The action that asks for these targets of all joints, as nearly as its clip allows, before any smoothing."""
        start = {"incremental": self.target, "relative": position}.get(self._action.mode, 0.0)
        return self.clipped(((target - start)[:, self._driven] - self._offset) / self._scale)

    def _follow_commands(self, commands: Array) -> None:
        if self.turn is None and not np.count_nonzero(commands):
            return
        turn = np.zeros_like(self.target) if self.turn is None else self.turn
        turned, stride = self._turned, TURN_SPEED / self._joints.contract.rate
        turn[:, turned] += _clip(commands / self._joints.gain[turned] - turn[:, turned], -stride, stride)
        self.turn = turn if np.count_nonzero(turn) else None


def _clip(values: Array, low: Array | float, high: Array | float) -> Array:
    """In place. On small arrays `np.clip` takes several times as long."""
    return np.minimum(np.maximum(values, low, out=values), high, out=values)
