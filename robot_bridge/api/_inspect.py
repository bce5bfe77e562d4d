from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.files import write_atomically
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.inspection import Inspection, contract_text, inspect_policy
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.network import Network
from robot_bridge.policy.sources import find_contract
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.types import StrPath


def inspect(
    policy: StrPath,
    *,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    robot: StrPath | Robot | None = None,
    write: StrPath | None = None,
    embed: StrPath | None = None,
    overwrite: bool = False,
) -> Inspection:
    """Show a policy's contract, where each part came from, and whether it fits the network and `robot`.

    `write` saves the contract as JSON. `embed` saves a copy of the network with the contract inside it.
    """
    for out in (write, embed):
        if out is not None and Path(out).exists() and not overwrite:
            raise InputError(f"{out} exists.\nChoose another name, or add --overwrite.")
    if write is not None and Path(write).suffix.casefold() != ".json":
        raise InputError(f"a contract is written as JSON.\nUse a name like {Path(policy).stem}.contract.json.")
    path, network = Path(policy), Network(policy)
    description = None if robot is None else load_robot(robot)
    finding = find_contract(path, network, contract, rate, description)
    result = inspect_policy(path, network, finding, description)
    if embed is not None:
        from robot_bridge.policy.writing import embed_contract

        whole = load_policy(path, contract, rate=rate, robot=description).contract
        result.written.append(str(embed_contract(path, whole, embed, overwrite)))
    if write is not None:
        result.written.append(str(write_atomically(write, contract_text(path, network, finding))))
    return result
