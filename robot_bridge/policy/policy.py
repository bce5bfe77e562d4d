"""A network, or a Python function in its place, with its contract."""

from collections.abc import Callable
from dataclasses import dataclass

from robot_bridge.policy.contract import Contract
from robot_bridge.policy.network import Network
from robot_bridge.types import Array


@dataclass(frozen=True, eq=False)
class Policy:
    """A function takes one array of shape (robots, width) an input, and gives actions of shape (robots, joints)."""

    contract: Contract
    network: Network | Callable[..., Array]
    name: str = "the policy"
    source: str = "Python"
    announcement: str | None = None  # To be shown before anything moves: the contract was chosen by shape alone.
