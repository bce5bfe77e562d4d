"""Tries a converted policy before it is written."""

from pathlib import Path

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.policy.checks import require_fit
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.description import Robot


def require_working(onnx: bytes, contract: Contract, robot: Robot, folder: Path) -> None:
    """Raise InputError unless the network runs, gives finite actions, and fits its contract and the robot."""
    advice = "Copy the whole checkpoint again."
    try:
        network = Network(onnx)
        blank = {
            name: np.zeros([size or 1 for size in entry.shape], entry.dtype) for name, entry in network.inputs.items()
        }
        outputs = network.session.run(None, blank, network.run_options)
    except Exception:  # onnxruntime's errors share no base class.
        raise InputError(
            f"the weights in {folder} do not have the sizes that its config.json gives.\n{advice}"
        ) from None
    if not all(np.isfinite(output).all() for output in outputs):
        raise InputError(f"the policy in {folder} gives NaN or infinite actions.\n{advice}")
    require_fit(Policy(contract, network, folder.name), robot)
