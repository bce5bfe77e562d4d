"""The `inspect` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from robot_bridge.cli.next_step import next_step
from robot_bridge.cli.options import Json, Overwrite, RobotName, Terms
from robot_bridge.cli.terminal import emit, table
from robot_bridge.errors import BridgeError, InputError

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.policy.inspection import InspectResult

TERM_DEFAULTS = {"offset": 0.0, "scale": 1.0, "history": 1, "order": "oldest_first", "quaternion": "wxyz"}
TERM_DEFAULTS |= {"axes": "base", "resize": "area"}
SHOWN_VALUES = 14


def inspect(
    policy: Annotated[Path, Argument(help="An ONNX file, or a folder that holds one, such as a run's.")],
    contract: Annotated[str | None, Option(help="A contract file, or a built-in contract's name.")] = None,
    rate: Annotated[float | None, Option(help="The control rate in Hz, where the contract leaves it out.")] = None,
    robot: RobotName = None,
    terms: Terms = None,
    write: Annotated[Path | None, Option(help="Save the contract to this JSON file.")] = None,
    embed: Annotated[Path | None, Option(help="Save a copy of the policy here, with the contract inside.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Show what a policy observes and does (its contract), and which robots it fits."""
    from robot_bridge import api

    result = api.inspect(
        policy, contract=contract, rate=rate, robot=robot, terms=terms, write=write, embed=embed, overwrite=overwrite
    )
    is_wrong = not all(check.ok for check in result.checks) or (robot and not result.runs_on)
    contract = str(write) if write else contract
    given = {"contract": contract, "rate": rate, "terms": terms}
    if result.runs_on and not (result.missing or is_wrong):
        then = next_step(
            "test it in simulation", "evaluate", embed or policy, **given, robot=robot or result.runs_on[0]
        )
    elif write or (contract and Path(contract).is_file()):
        then = next_step(f"complete or correct {contract}, and check again", "inspect", policy, **given, robot=robot)
    else:
        then = next_step(
            "save its contract, to complete or correct it",
            "inspect",
            policy,
            **given,
            robot=robot,
            write=f"{policy.stem}-contract.json",
        )
    emit(result, as_json, _show, then)
    if is_wrong:
        raise Exit(InputError.exit_status if robot or contract else BridgeError.exit_status)


def _show(out: "Console", result: "InspectResult") -> None:
    out.print(f"{result.policy}: {_brief(result.inputs)} -> {_brief(result.outputs)}")
    if result.recurrent:
        out.print(f"Recurrent state: {', '.join(f'{new} feeds {old}' for old, new in result.recurrent.items())}")
    if result.source is None:
        out.print("No contract: none is embedded or beside it, and no built-in one has this shape, so it cannot run.")
        out.print("A contract says what a policy observes, and how its actions become the joints' targets.")
    else:
        out.print(f"Contract: {result.source}" + (", chosen by shape alone" if result.chosen_by_shape else ""))
        if result.contract:
            _show_contract(out, result, result.contract)
        for note in result.notes:
            out.print(note)
        for gap in dict.fromkeys(result.missing.values()):
            out.print(f"Missing: {gap}")
        if result.contract:
            misfit = "no" if result.robot else "no built-in robot. Add --robot to see why, or to try your own."
            unless = ", once what is missing is given" if result.runs_on and result.missing else ""
            out.print(f"Fits: {', '.join(result.runs_on) or misfit}{unless}")
    for path in result.written:
        out.print(f"Wrote {path}")


def _show_contract(out: "Console", result: "InspectResult", contract: dict[str, Any]) -> None:
    parts = [
        (part, _part_text(part, value), result.origins.get(part, "default"))
        for part, value in contract.items()
        if value and part != "format_version" and (part != "goal" or part in result.origins)
    ]
    out.print(table(["part", "value", "from"], parts))
    by_input = sorted(contract["observations"], key=lambda term: [s.input for s in result.terms].index(term["input"]))
    rows = []
    for place, term in zip(result.terms, by_input, strict=True):
        frames = 1 if contract["history_layout"] == "by_frame" else place.history
        span = f"{place.start}:{place.start + place.width * frames}" if place.width and place.start is not None else "?"
        shown = {k: v for k, v in term.items() if k not in ("kind", "label", "width") and v != TERM_DEFAULTS.get(k)}
        span = "picture" if term["camera"] else span
        rows.append((span, place.name, place.kind, _brief(shown)))
    out.print(table(["values", "term", "kind", "options"], rows))
    if not all(check.ok for check in result.checks):
        checks = [("" if check.ok else "wrong", check.part, check.expected, check.found) for check in result.checks]
        out.print(table(["", "part", "expected", "found"], checks))
        for advice in dict.fromkeys(check.advice for check in result.checks if check.advice and not check.ok):
            out.print(advice)


def _part_text(part: str, value: Any) -> str:
    if part == "observations":
        return f"{len(value)} terms, listed below"
    if part != "settings":
        return _brief(value)
    joints_with: dict[str, list[str]] = {}
    for joint, settings in value.items():
        joints_with.setdefault(_brief(settings), []).append("every joint" if joint == "*" else joint)
    return "\n".join(f"{', '.join(joints)}: {settings}" for settings, joints in joints_with.items())


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        nested = any(isinstance(entry, dict) and entry for entry in value.values())
        return ("; " if nested else ", ").join(
            f"{key} {_brief(entry)}" for key, entry in value.items() if entry or _is_zero_bound(key, entry)
        )
    if isinstance(value, list):
        more = f", ... {len(value)} in all" if len(value) > SHOWN_VALUES else ""
        return f"[{', '.join(map(_brief, value[:SHOWN_VALUES]))}{more}]"
    return f"{value:g}" if isinstance(value, float) else "?" if value is None else str(value)


def _is_zero_bound(key: str, value: Any) -> bool:
    """Zero is worth showing for a register or a range, and elsewhere means that an option is off."""
    return value == 0 and key in ("low", "high", "default", "i", "d", "acceleration")
