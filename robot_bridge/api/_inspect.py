"""`inspect`: what a policy expects."""

from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.outputs import Content, require_free, write_results
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.inspection import InspectResult, contract_text, inspect_policy
from robot_bridge.policy.loading import load_policy, network_file
from robot_bridge.policy.network import Network
from robot_bridge.policy.sources import find_contract
from robot_bridge.policy.term_files import load_terms
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.types import StrPath


def inspect(
    policy: StrPath,
    *,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    robot: StrPath | Robot | None = None,
    terms: StrPath | None = None,
    write: StrPath | None = None,
    embed: StrPath | None = None,
    overwrite: bool = False,
) -> InspectResult:
    """Find a policy's contract, say where each part came from, and check it against the network and a robot.

    Args:
        policy: An ONNX file, or a folder that holds one, such as an Isaac Lab run's.
        contract: A Contract, a built-in one's name, or a file that states or corrects one.
        rate: The control rate in Hz, where the contract lacks it or has it wrong.
        robot: A built-in robot's name or a description. Default: try each built-in one.
        terms: A Python file of yours that calls `register_term`. It is run.
        write: A JSON file to save the contract to, with what is missing marked.
        embed: An ONNX file to save the network to, with its weights and its whole contract inside.
        overwrite: Let those two replace files. Either both are written or neither is.
    """
    if write is not None and Path(write).suffix.casefold() != ".json":
        raise InputError(f"a contract is written as JSON.\nUse a name like {Path(policy).stem}.contract.json.")
    if embed is not None and Path(embed).suffix.casefold() == ".json":
        raise InputError(f"`embed` writes an ONNX file, not JSON.\nUse a name like {Path(embed).stem}.onnx.")
    require_free([out for out in (write, embed) if out is not None], overwrite)
    load_terms(terms)
    path = network_file(policy)
    network = Network(path)
    description = None if robot is None else load_robot(robot)
    found = find_contract(path, network, contract, rate, description)
    result = inspect_policy(path, network, found, description)
    files: dict[Path, Content] = {}
    if embed is not None:
        from robot_bridge.policy.writing import with_contract

        files[Path(embed)] = with_contract(path, load_policy(path, contract, rate=rate, robot=description).contract)
    if write is not None:
        files[Path(write)] = contract_text(path, network, found)
    result.written = [str(file) for file in write_results(files, overwrite)]
    return result
