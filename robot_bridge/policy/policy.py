"""A network, or a Python function in its place, with its contract."""

from collections.abc import Callable
from dataclasses import dataclass

from robot_bridge.policy.contract import Contract
from robot_bridge.policy.network import Network
from robot_bridge.types import Array


@dataclass(frozen=True, eq=False)
class Policy:
    """A network with its contract: all that is needed to drive a robot.

    Attributes:
        contract: What the network observes and drives.
        network: An ONNX network, or a function in its place. That takes one array of shape (robots, width) for each
            input, and gives actions of shape (robots, driven joints). An input of images has the shape (robots,
            channels, height, width), unless its terms say otherwise.
        name: What messages call it.
        source: Where its contract came from.
        announcement: Set if the contract was chosen by the network's shape alone, to be shown before it is used.
    """

    contract: Contract
    network: Network | Callable[..., Array]
    name: str = "the policy"
    source: str = "Python"
    announcement: str | None = None
