"""From an ONNX file to a policy that is ready to run."""

from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.policy.builtin import BUILT_IN, built_in
from robot_bridge.policy.checks import Check, as_table, input_width, require_fit
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.sources import Finding, find_contract
from robot_bridge.robot.description import Robot
from robot_bridge.types import StrPath


def load_policy(
    path: StrPath | Policy,
    contract: StrPath | Contract | None = None,
    *,
    rate: float | None = None,
    robot: Robot | None = None,
) -> Policy:
    """The network with its contract, checked against each other and against `robot`.

    `contract` is a file, a built-in contract's name, or a Contract. `rate` is in Hz.
    """
    if isinstance(path, Policy):
        policy = path
    else:
        network = Network(path)
        finding = find_contract(Path(path), network, contract, rate, robot)
        if finding.source is None:
            raise InputError(no_contract(Path(path), network, robot))
        if finding.gaps:
            raise InputError(incomplete(Path(path), finding))
        policy = as_policy(Path(path), network, finding)
    require_fit(policy, robot)
    return policy


def as_policy(path: Path, network: Network, finding: Finding) -> Policy:
    source = str(finding.source)
    contract = validated(Contract, finding.parts, " with ".join(dict.fromkeys(finding.origins.values())), "contract")
    announcement = (
        f"{path.name} has no contract. Its shape matches the {source}, so that is used. "
        "If it was trained otherwise, stop and give --contract."
    )
    return Policy(contract, network, path.name, source, announcement if finding.by_shape else None)


def incomplete(path: Path, finding: Finding) -> str:
    gaps = "".join(f"\n  {gap}" for gap in finding.gaps.values())
    return f"the contract of {path.name} ({finding.source}) leaves out:{gaps}\nNothing is guessed: add what is missing."


def no_contract(path: Path, network: Network, robot: Robot | None) -> str:
    """Why no built-in contract applies, with the shapes that they have."""
    found = f"{', '.join(map(str, network.inputs.values()))} -> {', '.join(map(str, network.outputs.values()))}"
    contracts = [built_in(name) for name in BUILT_IN]
    checks = [
        Check(
            part=contract.name,
            expected=f"{input_width(contract.observations, contract, None)} -> {len(contract.action_joints or ())}",
            found=found,
            ok=False,
        )
        for contract in [c for c in contracts if robot and c.robot == robot.name] or contracts
    ]
    whose = f" for the {robot.title}, which has {len(robot.joints)} joints" if robot else ""
    return (
        f"{path.name} has no contract, and its shape matches no built-in one{whose}.\n{as_table(checks)}\n"
        "Describe its observations and actions in a contract, and give that with --contract."
    )
