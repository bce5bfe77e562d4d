"""Finding a policy's contract, and remembering where each part came from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robot_bridge.errors import InputError
from robot_bridge.policy.builtin import BUILT_IN, built_in
from robot_bridge.policy.checks import check_policy
from robot_bridge.policy.contract import METADATA_KEY, Contract
from robot_bridge.policy.corrections import corrected
from robot_bridge.policy.formats.draft import Draft
from robot_bridge.policy.formats.files import read_draft, side_files
from robot_bridge.policy.formats.mjlab import from_mjlab
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.description import Robot
from robot_bridge.types import StrPath


@dataclass
class Finding:
    """A contract so far. `gaps` says, for each part that no source gave, what to ask the user."""

    parts: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)
    source: str | None = None  # Of the observations.
    by_shape: bool = False

    def has(self, path: str) -> bool:
        part, _, key = path.partition(".")
        return part in self.parts and (not key or (isinstance(self.parts[part], dict) and key in self.parts[part]))


def find_contract(
    path: Path,
    network: Network,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    robot: Robot | None = None,
) -> Finding:
    """Take the sources in turn until one states the observations. Those before it correct and complete it."""
    finding = Finding()
    drafts = [] if rate is None else [Draft("--rate", {"rate": rate})]
    for draft in _drafts(path, network, contract):
        _require_known_keys(draft)
        drafts.append(draft)
        if "observations" in draft.parts:
            finding.source = draft.origin
            break
    else:
        for name in BUILT_IN:
            sized = all(tensor.size for tensor in (*network.inputs.values(), *network.outputs.values()))
            if sized and all(check.ok for check in check_policy(Policy(built_in(name), network), None)):
                finding.source, finding.by_shape = f"built-in {name}", True
                drafts.append(_whole(finding.source, built_in(name)))
                break
    for draft in reversed(drafts):
        for part, value in draft.parts.items():
            merges = part in finding.parts and isinstance(value, dict)
            finding.origins[part] = f"{finding.origins[part]}, and {draft.origin}" if merges else draft.origin
        finding.parts = corrected(finding.parts, draft, robot)
    finding.gaps = {part: gap for draft in drafts for part, gap in draft.gaps.items() if not finding.has(part)}
    if finding.source and "rate" not in finding.parts:
        finding.gaps["rate"] = "the control rate: give --rate HZ, which is 1 / (timestep × decimation) in training"
    return finding


def _require_known_keys(draft: Draft) -> None:
    """Before the whole is validated, since a misspelt `observations` would pass for a correcting file."""
    if unknown := [key for key in draft.parts if key not in Contract.model_fields]:
        raise InputError(
            f"{draft.origin} has the unknown key {', '.join(map(repr, unknown))}.\n"
            f"Use only {', '.join(Contract.model_fields)}."
        )


def _drafts(path: Path, network: Network, contract: StrPath | Contract | None) -> Iterator[Draft]:
    if isinstance(contract, Contract):
        yield _whole("Python", contract)
    elif contract is not None and str(contract) in BUILT_IN:
        yield _whole(f"built-in {contract}", built_in(str(contract)))
    elif contract is not None:
        if not Path(contract).exists():
            raise InputError(f"there is no contract {contract}.\nGive a file, or one of {', '.join(BUILT_IN)}.")
        yield read_draft(Path(contract))
    if METADATA_KEY in network.metadata:
        yield Draft("ONNX metadata", _embedded(path, network.metadata[METADATA_KEY]))
    own, foreign = side_files(path)
    yield from (read_draft(file) for file in own)
    drafts = [read_draft(file) for file in foreign[:1]]
    if "observation_names" in network.metadata:
        yield from (Draft(draft.origin, {"rate": draft.parts["rate"]}) for draft in drafts if "rate" in draft.parts)
        yield from_mjlab(network)
    yield from drafts


def _whole(origin: str, contract: Contract) -> Draft:
    return Draft(origin, contract.model_dump(mode="json", exclude_defaults=True))


def _embedded(path: Path, text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"the contract inside {path} is damaged.\nGive a whole one with --contract.") from None
