"""All that can be said about a policy file without running it."""

import copy
import json
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, JsonValue

from robot_bridge.policy.checks import Check, check_policy
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.loading import as_policy, frame_notes, is_guess
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.sources import FoundContract
from robot_bridge.policy.terms import term_width
from robot_bridge.robot.description import BUILT_IN, Robot, load_robot

BLANK = {
    "rate": "the control rate in Hz",
    "observations": "the terms in order, such as {kind: joint_position, relative: true}",
    "action": "such as {mode: offset, scale: 0.25}",
}
UNCONFIRMED = "the frame that it was trained in, once you have checked the rest of this contract, chosen by shape alone"


class TermPlace(BaseModel):
    """Where a term lies in its input. With history laid out by frame, that is within one frame."""

    name: str
    kind: str
    input: str | None
    start: int | None
    width: int | None
    history: int


class InspectResult(BaseModel):
    """What `inspect` found.

    Attributes:
        policy: The ONNX file.
        inputs: The shape of each of the network's inputs, with None for an open size; `outputs` likewise.
        recurrent: Each state input, and the output that feeds it.
        metadata_keys: The names of the texts inside the file.
        source: Where the contract came from; None if there is none.
        chosen_by_shape: Whether that is a built-in contract which merely has the network's shape.
        contract: Every entry of the contract, with None for a missing rate or mode. None if too much is missing.
        origins: The source of each entry.
        missing: What to give, for each entry that no source has.
        notes: What to know about how the sources were read.
        terms: Where each observation term lies.
        robot: The robot that `checks` are against; None for the network alone.
        checks: What the contract expects, against what the network and the robot have.
        runs_on: The robots that it fits, of the built-in ones or the one that was given.
        written: The files that were written.
    """

    policy: str
    inputs: dict[str, list[int | None]]
    outputs: dict[str, list[int | None]]
    recurrent: dict[str, str]
    metadata_keys: list[str]
    source: str | None
    chosen_by_shape: bool
    contract: dict[str, JsonValue] | None = None
    origins: dict[str, str] = {}
    missing: dict[str, str] = {}
    notes: list[str] = []
    terms: list[TermPlace] = []
    robot: str | None = None
    checks: list[Check] = []
    runs_on: list[str] = []
    written: list[str] = []


def inspect_policy(path: Path, network: Network, found: FoundContract, robot: Robot | None) -> InspectResult:
    """Hold what was found against the network, and against `robot` or else each built-in one."""
    result = InspectResult(
        policy=str(path),
        inputs={name: list(tensor.shape) for name, tensor in network.inputs.items()},
        outputs={name: list(tensor.shape) for name, tensor in network.outputs.items()},
        recurrent=network.recurrent({}),
        metadata_keys=sorted(network.metadata),
        source=found.source,
        chosen_by_shape=found.by_shape,
        origins=found.origins,
        missing=found.gaps if found.source else _blanks(found),
        notes=found.notes,
    )
    if not _lists_terms(found):
        return result
    policy = _policy_so_far(path, network, found)
    contract = policy.contract
    candidates = [robot] if robot else [load_robot(name) for name in BUILT_IN]
    fitting = [one for one in candidates if all(check.ok for check in check_policy(policy, one))]
    robot = robot or next((one for one in fitting if one.name == contract.robot), next(iter(fitting), None))
    entries = contract.model_dump(mode="json")
    if "rate" in found.gaps:
        entries["rate"] = None
    if "action.mode" in found.gaps:
        entries["action"]["mode"] = None
    result.contract = entries
    result.recurrent = network.recurrent(contract.recurrent)
    result.terms = _places(contract, robot)
    result.robot = robot.name if robot else None
    result.runs_on = [one.name for one in fitting]
    result.checks = check_policy(policy, robot)
    result.notes += frame_notes(contract, robot if fitting else None)
    return result


def contract_text(path: Path, network: Network, found: FoundContract) -> str:
    """The contract as a file. What is missing is marked, so that the file is refused until it is filled in."""
    if _lists_terms(found):
        gaps, parts = dict(found.gaps), json.loads(_policy_so_far(path, network, found).contract.to_json())
    else:
        gaps, parts = found.gaps | _blanks(found), copy.deepcopy(found.parts)
    if is_guess(found):
        gaps["frame"] = f"{UNCONFIRMED}. The built-in's is {parts.get('frame', 'so101')}"
    for entry, gap in gaps.items():
        *tables, key = entry.split(".")
        table = parts
        for name in tables:  # A list of terms is entered by a term's label.
            table = next(t for t in table if t.get("label") == name) if isinstance(table, list) else table[name]
        table[key] = f"FILL IN {gap.partition(': give')[0]}"
    return json.dumps({"format_version": 1} | parts, indent=2, default=str) + "\n"


def _lists_terms(found: FoundContract) -> bool:
    return found.source is not None and "observations" not in found.gaps


def _blanks(found: FoundContract) -> dict[str, str]:
    return {part: gap for part, gap in BLANK.items() if part not in found.parts}


def _policy_so_far(path: Path, network: Network, found: FoundContract) -> Policy:
    """With stand-ins for a missing rate or mode, which need not hide the rest."""
    parts = {"rate": 1} | found.parts
    if "action.mode" in found.gaps:
        parts["action"] = {"mode": "absolute"} | found.parts["action"]
    return as_policy(path, network, replace(found, parts=parts))


def _places(contract: Contract, robot: Robot | None) -> list[TermPlace]:
    places = []
    for name, terms in contract.inputs.items():
        start: int | None = 0
        for term in terms:
            width, label = term_width(term, contract, robot), term.label or term.kind
            places.append(
                TermPlace(name=label, kind=term.kind, input=name, start=start, width=width, history=term.history)
            )
            frames = 1 if contract.history_layout == "by_frame" else term.history
            start = start + width * frames if start is not None and width else None
    return places
