"""The contract of a converted policy."""

from pathlib import Path
from typing import Any

import numpy as np

from robot_bridge.checkpoints.act import ENSEMBLE, NEXT_ENSEMBLE
from robot_bridge.checkpoints.checkpoint import ACTION, STATE, ActConfig
from robot_bridge.checkpoints.dataset import DatasetInfo
from robot_bridge.checkpoints.processors import Processor
from robot_bridge.checkpoints.units import PolicyUnits, evident_units, likely_units
from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.joints import JointMap
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

USUAL_RATE = 30.0  # Hz, of lerobot-record and lerobot-rollout
CONTRACT_UNITS = {"deg": "lerobot_degrees", "percent": "lerobot_normalised", "rad": "radians"}


class ContractWriter:
    """Works out a checkpoint's contract on one robot.

    Args:
        folder: The checkpoint's, for messages.
        config: Its config.
        before: Its preprocessor.
        info: Its dataset's description, if that is at hand.
        robot: The robot that it was trained on.

    Attributes:
        assumptions: What the files left open, and what was taken.
    """

    def __init__(
        self, folder: Path, config: ActConfig, before: Processor, info: DatasetInfo | None, robot: Robot
    ) -> None:
        self._folder, self._config, self._before, self._info, self._robot = folder, config, before, info, robot
        self.assumptions: list[str] = []
        self._driven = self._joints(ACTION, config.actions)
        state = config.input_features.get(STATE)
        self._observed = self._joints(STATE, state.shape[0]) if state else []

    def contract(self, rate: float | None, units: PolicyUnits | None) -> Contract:
        """The whole contract. A `rate` or `units` that is given is used, unless the files contradict the units."""
        config, is_ensembled = self._config, self._config.temporal_ensemble_coeff is not None
        chunking = {} if is_ensembled else {"chunk": config.chunk_size, "execute": config.n_action_steps}
        parts = {
            "robot": self._robot.name,
            "rate": self._rate() if rate is None else rate,
            "units": CONTRACT_UNITS[self._units(units)],
            "observations": [self._term(key) for key in config.input_features],
            "action": {"mode": "absolute", "joints": self._driven, **chunking},
            "recurrent": {ENSEMBLE: NEXT_ENSEMBLE} if is_ensembled else {},
        }
        contract = validated(Contract, parts, f"what follows from {self._folder}", "contract")
        return contract.model_copy(update={"start_pose": self._start_pose(JointMap(contract, self._robot))})

    def _term(self, key: str) -> dict[str, Any]:
        feature = self._config.input_features[key]
        if key == STATE:
            return {"kind": "joint_position", "input": key, "joints": self._observed}
        if feature.type == "VISUAL":
            robots_key = self._before.robots_keys.get(key, key)
            camera = robots_key.removeprefix("observation.").removeprefix("images.")
            return {"kind": "image", "input": key, "camera": camera, "resolution": feature.shape[1:]}
        names = self._names(key, feature.shape[0]) or [f"environment_{index}" for index in range(feature.shape[0])]
        return {"kind": "external", "input": key, "names": names}

    def _names(self, key: str, width: int) -> list[str] | None:
        feature = self._info.features.get(key) if self._info else None
        if feature and feature.names and len(feature.names) != width:
            raise InputError(
                f"the dataset's {key} has {len(feature.names)} values, and the policy's has {width}.\n"
                "Give the `dataset` that it was trained on."
            )
        return feature.names if feature else None

    def _joints(self, key: str, width: int) -> list[str]:
        robot, names = self._robot, self._names(key, width)
        if names is None and width == len(robot.joints):
            return list(robot.joint_names)
        found = [robot.find_joint(name.removesuffix(".pos")) for name in names or ()]
        if names is None or None in found:
            held = ", ".join(names)[:300] if names else f"{width} values"
            raise InputError(
                f"the policy's {key} has {held}, but the {robot.title} has {', '.join(robot.joint_names)}.\n"
                "Give the `robot` and the `dataset` that it was trained on. A policy for two arms runs only with "
                "lerobot-rollout."
            )
        return [robot.joint_names[index] for index in found if index is not None]

    def _rate(self) -> float:
        if self._info:
            return self._info.fps
        self.assumptions.append(
            f"The dataset is not at hand, so the policy is taken to drive the {self._robot.title}'s joints in their "
            f"order, at LeRobot's usual {USUAL_RATE:g} Hz. If that is wrong, give `dataset` or `rate`."
        )
        return USUAL_RATE

    def _extremes(self) -> Array | None:
        """The lowest and highest of each observed joint in training: (2, joints)."""
        rows = [self._before.statistics.get(f"{STATE}.{name}", np.zeros(0)).ravel() for name in ("min", "max")]
        is_whole = all(len(row) == len(self._observed) > 0 and np.isfinite(row).all() for row in rows)
        return np.array(rows, float) if is_whole else None

    def _units(self, stated: PolicyUnits | None) -> PolicyUnits:
        grippers = {joint.name for joint in self._robot.joints if joint.gripper}
        on_arm, extremes = [name not in grippers for name in self._observed], self._extremes()
        extremes = extremes[:, on_arm] if extremes is not None and any(on_arm) else None
        evident = None if extremes is None else evident_units(extremes)
        if stated and evident and stated != evident:
            raise InputError(f"its readings were whole encoder counts in {evident}, not {stated}.\nLeave `units` out.")
        if known := stated or evident:
            return known
        likely = likely_units(extremes)
        self.assumptions.append(
            f'The checkpoint does not show its units, so `units="{likely}"` is assumed. Check that before an arm '
            "moves: LeRobot records deg with use_degrees=true, and percent without."
        )
        return likely

    def _start_pose(self, joints: JointMap) -> dict[str, float]:
        """Episodes usually start folded. This is the pose nearest to that within the range seen in training."""
        pose = self._robot.rest.copy()
        if (extremes := self._extremes()) is not None:
            observed = joints.indices(self._observed)
            seen = np.sort((extremes - joints.bias[observed]) / joints.gain[observed], axis=0)
            pose[observed] = pose[observed].clip(*seen)
        within = pose.round(4).clip(*self._robot.limits.T)
        return dict(zip(self._robot.joint_names, within.tolist(), strict=True))
