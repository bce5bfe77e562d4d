"""All that can be said about a policy file without running it."""

import copy
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from robot_bridge.policy.checks import Check, check_policy
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.loading import as_policy
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.sources import Finding
from robot_bridge.policy.terms import term_width
from robot_bridge.robot.description import BUILT_IN, Robot, load_robot

BLANK = {
    "rate": "the control rate in Hz",
    "observations": "the terms in order, such as {kind: joint_position, relative: true}",
    "action": "such as {mode: offset, scale: 0.25}",
}


class Slice(BaseModel):
    """Where a term lies in its input. With history laid out by frame, that is within one frame."""

    name: str
    kind: str
    input: str | None
    start: int | None
    width: int | None
    history: int


class Inspection(BaseModel):
    policy: str
    inputs: dict[str, list[int | None]]
    outputs: dict[str, list[int | None]]
    recurrent: dict[str, str]
    metadata_keys: list[str]
    source: str | None
    chosen_by_shape: bool
    contract: dict[str, Any] | None = None
    origins: dict[str, str] = {}
    missing: dict[str, str] = {}
    terms: list[Slice] = []
    robot: str | None = None
    checks: list[Check] = []
    runs_on: list[str] = []
    written: list[str] = []


def inspect_policy(path: Path, network: Network, finding: Finding, robot: Robot | None) -> Inspection:
    result = Inspection(
        policy=str(path),
        inputs={name: list(tensor.shape) for name, tensor in network.inputs.items()},
        outputs={name: list(tensor.shape) for name, tensor in network.outputs.items()},
        recurrent=network.recurrent({}),
        metadata_keys=sorted(network.metadata),
        source=finding.source,
        chosen_by_shape=finding.by_shape,
        origins=finding.origins,
        missing=finding.gaps if finding.source else _blanks(finding),
    )
    if finding.source is None:
        return result
    policy = _policy_so_far(path, network, finding)
    contract = policy.contract
    candidates = [robot] if robot else [load_robot(name) for name in BUILT_IN]
    fitting = [one for one in candidates if all(check.ok for check in check_policy(policy, one))]
    robot = robot or next((one for one in fitting if one.name == contract.robot), next(iter(fitting), None))
    result.contract = contract.model_dump(mode="json") | ({"rate": None} if "rate" in finding.gaps else {})
    result.recurrent = network.recurrent(contract.recurrent)
    result.terms = _slices(contract, robot)
    result.robot = robot.name if robot else None
    result.runs_on = [one.name for one in fitting]
    result.checks = check_policy(policy, robot)
    return result


def contract_text(path: Path, network: Network, finding: Finding) -> str:
    """The contract as a file. What is missing is marked, so that the file is refused until it is filled in."""
    gaps, parts = _blanks(finding), copy.deepcopy(finding.parts)
    if finding.source:
        gaps, parts = finding.gaps, json.loads(_policy_so_far(path, network, finding).contract.to_json())
    for entry, gap in gaps.items():
        part, _, key = entry.partition(".")
        (parts[part] if key else parts)[key or part] = f"FILL IN {gap.partition(': give')[0]}"
    return json.dumps({"format_version": 1} | parts, indent=2, default=str) + "\n"


def _blanks(finding: Finding) -> dict[str, str]:
    return {part: gap for part, gap in BLANK.items() if part not in finding.parts}


def _policy_so_far(path: Path, network: Network, finding: Finding) -> Policy:
    """No check depends on the rate, so a missing one need not hide the rest."""
    stand_in = copy.copy(finding)
    stand_in.parts = {"rate": 1} | finding.parts
    return as_policy(path, network, stand_in)


def _slices(contract: Contract, robot: Robot | None) -> list[Slice]:
    slices = []
    for name, terms in contract.inputs.items():
        start: int | None = 0
        for term in terms:
            width, label = term_width(term, contract, robot), term.label or term.kind
            slices.append(Slice(name=label, kind=term.kind, input=name, start=start, width=width, history=term.history))
            frames = 1 if contract.history_layout == "by_frame" else term.history
            start = start + width * frames if start is not None and width else None
    return slices
