"""Finding a policy's contract in the table of its sources, and remembering where each part came from."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from robot_bridge.errors import InputError
from robot_bridge.policy.builtin import BUILT_IN, built_in
from robot_bridge.policy.checks import check_policy
from robot_bridge.policy.contract import METADATA_KEY, Contract
from robot_bridge.policy.corrections import corrected
from robot_bridge.policy.formats.draft import Draft, Known
from robot_bridge.policy.formats.files import own_files, read_draft, trainers_files
from robot_bridge.policy.formats.mjlab import has_mjlab_metadata, read_metadata
from robot_bridge.policy.formats.trained_model import with_model_read
from robot_bridge.policy.network import Network
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.description import Robot
from robot_bridge.types import StrPath

RATE_ORIGIN = "--rate"  # Programs read this in the `origins` of inspect's JSON.
ASK_FOR_RATE = "the control rate: give `rate` in Hz, which is 1 / (timestep × decimation) in training"


@dataclass
class FoundContract:
    """All that a policy's sources say about its contract.

    Attributes:
        parts: Entries of a `Contract`, not yet validated.
        origins: The source of each.
        gaps: What to ask the user, for each entry that no source gave, by its path.
        notes: What the user should know about how the sources were read.
        source: The source that the others correct. None if there is none.
        by_shape: Whether that is a built-in contract which merely has the network's shape.
    """

    parts: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    source: str | None = None
    by_shape: bool = False


class ContractQuery(NamedTuple):
    """A policy's file and network, the contract that the user gave, and what earlier sources have said."""

    path: Path
    network: Network
    given: StrPath | Contract | None
    known: Known


def given_draft(contract: StrPath | Contract, known: Known) -> Draft:
    """The draft of a Contract, a built-in contract's name, a file, or a run's folder."""
    if isinstance(contract, Contract):
        return _whole("Python", contract)
    if str(contract) in BUILT_IN:
        return _whole(f"built-in {contract}", built_in(str(contract)))
    path = Path(contract)
    if path.is_dir() and (files := own_files(path / "policy.onnx") + trainers_files(path / "policy.onnx")):
        return read_draft(files[0], known)
    if not path.exists() or path.is_dir():
        raise InputError(f"there is no contract {contract}.\nGive a file, or one of {', '.join(BUILT_IN)}.")
    return read_draft(path, known)


def _given(query: ContractQuery) -> Iterator[Draft]:
    if query.given is not None:
        yield given_draft(query.given, query.known)


def _embedded(query: ContractQuery) -> Iterator[Draft]:
    if METADATA_KEY in query.network.metadata:
        try:
            parts = dict(json.loads(query.network.metadata[METADATA_KEY]))
        except (ValueError, TypeError, RecursionError):
            raise InputError(
                f"the contract inside {query.path} is damaged.\nGive a whole one with `contract`."
            ) from None
        yield Draft("ONNX metadata", parts)


def _beside(query: ContractQuery) -> Iterator[Draft]:
    for file in own_files(query.path):
        yield read_draft(file, query.known)


def _mjlab(query: ContractQuery) -> Iterator[Draft]:
    """Its metadata lacks the rate and the action clip, which the files of its run have."""
    if not has_mjlab_metadata(query.network):
        return
    files = trainers_files(query.path)
    for file in files[:1] if not query.known.states("rate") else []:
        if rate := read_draft(file, query.known).parts.get("rate"):
            yield Draft(str(file), {"rate": rate})
    draft = read_metadata(query.network, query.known)
    for agent in (file.with_name("agent.yaml") for file in files if file.name == "env.yaml"):
        if agent.is_file():
            from robot_bridge.policy.formats.isaaclab.agent import read_agent, symmetric

            draft.parts["action"]["clip"] = symmetric(read_agent(agent).action_clip)
    yield draft


def _trainers(query: ContractQuery) -> Iterator[Draft]:
    for file in trainers_files(query.path)[:1]:
        yield read_draft(file, query.known)


def _by_shape(query: ContractQuery) -> Iterator[Draft]:
    network = query.network
    if all(tensor.size for tensor in (*network.inputs.values(), *network.outputs.values())):
        for name in BUILT_IN:
            if all(check.ok for check in check_policy(Policy(built_in(name), network), None)):
                yield _whole(f"built-in {name}", built_in(name))


SOURCES: tuple[Callable[[ContractQuery], Iterator[Draft]], ...] = (
    _given,
    _embedded,
    _beside,
    _mjlab,
    _trainers,
    _by_shape,
)
"""In order of preference. A new kind of file needs only a row in `formats.files.FORMATS`."""


def find_contract(
    path: Path,
    network: Network,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    robot: Robot | None = None,
) -> FoundContract:
    """Take the sources in turn until one lists the observations. Those before it correct and complete it."""
    known = Known(network, robot, [] if rate is None else [Draft(RATE_ORIGIN, {"rate": rate})])
    query, found = ContractQuery(path, network, contract, known), FoundContract()
    drafts = known.corrections
    in_turn = ((source, draft) for source in SOURCES for draft in source(query))
    for source, draft in in_turn:
        _require_known_keys(draft)
        if not draft.is_correction:
            found.source, found.by_shape, found.notes = draft.origin, source is _by_shape, draft.notes
            found.gaps = {entry: gap for entry, gap in draft.gaps.items() if not known.states(entry)}
            drafts = [*known.corrections, draft]
            break
        known.corrections.append(draft)
    for draft in reversed(drafts):
        for part, value in draft.parts.items():
            merges = part in found.parts and isinstance(value, dict)
            found.origins[part] = f"{found.origins[part]}, and {draft.origin}" if merges else draft.origin
        found.parts = corrected(found.parts, draft, robot)
    found.parts = with_model_read(found.parts, robot)
    if found.source and "rate" not in found.parts:
        found.gaps["rate"] = ASK_FOR_RATE
    return found


def _require_known_keys(draft: Draft) -> None:
    """Before the whole is validated, since a misspelt `observations` would pass for a correcting file."""
    if unknown := [key for key in draft.parts if key not in Contract.model_fields]:
        raise InputError(
            f"{draft.origin} has the unknown key {', '.join(map(repr, unknown))}.\n"
            f"Use only {', '.join(Contract.model_fields)}."
        )


def _whole(origin: str, contract: Contract) -> Draft:
    return Draft(origin, contract.model_dump(mode="json", exclude_defaults=True))
