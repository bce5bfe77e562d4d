"""From an ONNX file, or a training run's folder, to a policy that is ready to run."""

import logging
from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.policy.builtin import BUILT_IN, built_in
from robot_bridge.policy.checks import Check, as_table, input_width, require_fit
from robot_bridge.policy.contract import OUTSIDE_KINDS, Contract
from robot_bridge.policy.formats.draft import Known
from robot_bridge.policy.formats.files import NETWORK_FOLDERS
from robot_bridge.policy.formats.trained_model import with_model_read
from robot_bridge.policy.joints import frame_of
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.sources import FoundContract, find_contract, given_draft
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.types import StrPath

logger = logging.getLogger(__name__)

LISTED_FILES = 5


def load_policy(
    path: StrPath | Policy,
    contract: StrPath | Contract | None = None,
    *,
    rate: float | None = None,
    robot: Robot | None = None,
    by_shape: bool = False,
) -> Policy:
    """A network with its contract, checked against each other and against the robot.

    Args:
        path: An ONNX file, or a folder that holds one, such as an Isaac Lab run's. A Policy is only checked.
        contract: A Contract, a built-in one's name, or a file that states or corrects one. Default: the one that is
            inside the network or lies beside it.
        rate: The control rate in Hz, where the contract lacks it or has it wrong.
        robot: The robot that it must fit.
        by_shape: Accept a built-in arm contract that merely has the network's shape. Only for simulation.

    Raises:
        InputError: If the contract is missing, incomplete or does not fit. The message says what to add.
    """
    if isinstance(path, Policy):
        require_fit(path, robot)
        return path
    file = network_file(path)
    network = Network(file)
    found = find_contract(file, network, contract, rate, robot)
    if found.source is None:
        raise InputError(_no_contract(file, network, robot))
    _require_complete(found, file.name)
    policy = as_policy(file, network, found)
    require_fit(policy, robot)
    if is_guess(found) and not by_shape:
        raise InputError(
            f"{file.name} has no contract. Its shape matches the {found.source}, but arm policies of one shape differ "
            "in their zeros, default pose and rate, so no arm moves on that alone.\n"
            "Put the run's params folder beside it, or give a contract. If it was trained just as that built-in "
            f'was, add `contract="{policy.contract.name}"`.'
        )
    for note in (*found.notes, *frame_notes(policy.contract, robot)):
        logger.info(note)
    return policy


def load_contract(contract: StrPath | Contract, robot: Robot | None = None) -> Contract:
    """A whole contract without a network: a built-in one's name, a file in any format, or a run's folder."""
    draft = given_draft(contract, Known(robot=robot))
    _require_complete(FoundContract(gaps=draft.gaps, source=draft.origin), "the policy")
    return validated(Contract, with_model_read(draft.parts, robot), draft.origin, "contract")


def network_file(path: StrPath) -> Path:
    """The ONNX file that `path` stands for: itself, or the only one in a folder or where trainers export to."""
    path = Path(path)
    if not path.is_dir():
        return path
    places = [path, *(path / name for name in NETWORK_FOLDERS), *(path / name / "exported" for name in NETWORK_FOLDERS)]
    files = [file for place in places for file in sorted(place.glob("*")) if file.suffix.casefold() == ".onnx"]
    if len(files) > 1:
        listed = ", ".join(map(str, files[:LISTED_FILES])) + (", ..." if len(files) > LISTED_FILES else "")
        raise InputError(f"the folder {path} holds {len(files)} ONNX files: {listed}.\nGive one of them.")
    if not files:
        raise InputError(
            f"the folder {path} holds no ONNX file.\nGive one run's folder, with its policy exported to ONNX. "
            "For rsl_rl, Isaac Lab's play script writes exported/policy.onnx."
        )
    return files[0]


def as_policy(path: Path, network: Network, found: FoundContract) -> Policy:
    """The policy, with its contract validated but not yet held against the network."""
    source = str(found.source)
    contract = validated(Contract, found.parts, " with ".join(dict.fromkeys(found.origins.values())), "contract")
    announcement = (
        f"{path.name} has no contract. Its shape matches the {source}, so that is used. "
        "If it was trained otherwise, stop and give `contract`."
    )
    return Policy(contract, network, path.name, source, announcement if found.by_shape else None)


def is_guess(found: FoundContract) -> bool:
    """Whether shape alone chose an arm's contract. Many tasks share each arm shape, while the Duck's are its own."""
    return found.by_shape and load_robot(found.parts["robot"]).kind == "arm"


def frame_notes(contract: Contract, robot: Robot | None) -> list[str]:
    """A note on how the policy's angles and points differ from the robot's, if they do."""
    if robot is None or ((frame := frame_of(contract, robot)).has_our_joints and not any(frame.base_quaternion[1:])):
        return []
    note = f"The policy was trained in another frame, and its angles are converted: {frame.summary()}."
    if any(frame.base_quaternion[1:]) and any(term.kind in OUTSIDE_KINDS for term in contract.observations):
        ahead = ", ".join(f"{part:g}" for part in frame.rotation[0].round(2) + 0.0)
        note += f" Give goals and objects as in training, where straight ahead is ({ahead})."
    return [note]


def _require_complete(found: FoundContract, name: str) -> None:
    if found.gaps:
        gaps = "".join(f"\n  {gap}" for gap in dict.fromkeys(found.gaps.values()))
        raise InputError(
            f"the contract of {name} ({found.source}) leaves out:{gaps}\nNothing is guessed: add what is missing."
        )


def _no_contract(path: Path, network: Network, robot: Robot | None) -> str:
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
        for contract in [one for one in contracts if robot and one.robot == robot.name] or contracts
    ]
    whose = f" for the {robot.title}, which has {len(robot.joints)} joints" if robot else ""
    return (
        f"{path.name} has no contract, and its shape matches no built-in one{whose}.\n{as_table(checks)}\n"
        "Put its Isaac Lab run's params folder beside it, or describe its observations and actions in a contract and "
        "give that with `contract`."
    )
