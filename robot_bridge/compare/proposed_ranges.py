"""Ranges widened until they cover a run."""

from collections.abc import Sequence

from robot_bridge.compare.causes import NO_LIMIT, VOLTAGE, Cause
from robot_bridge.compare.result import Suspect
from robot_bridge.compare.suspects import Change
from robot_bridge.profile.parameters import PARAMETERS
from robot_bridge.profile.ranges import Ranges
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import Range

LOG_FLOOR = 0.01  # Of its old bottom: as near to zero as a logarithmic range is stretched.
PROPOSAL_SLACK = 1.2  # Factor around an acceleration limit that was found.
REASON = "widened to cover a compared run"


def covering(ranges: Ranges, changes: Sequence[Change], centre: RobotParams) -> Ranges:
    """`ranges` stretched over `changes`. `centre` gives the value of a parameter that has no range yet."""
    forms = {}
    for form, original in ranges.forms.items():
        entries = list(original)
        for cause, suspect in changes:
            for parameter in (cause.parameter,) if cause == VOLTAGE else (cause.parameter, *cause.also):
                entries = _widened(entries, parameter, (cause, suspect), centre, add=form == "law")
        forms[form] = tuple(entries)
    return ranges.model_copy(update={"forms": forms})


def _widened(entries: list[Range], parameter: str, change: Change, centre: RobotParams, add: bool) -> list[Range]:
    """A simpler form gets no new range for a servo parameter, since it may have no way to express it."""
    cause, suspect = change

    def concerned(entry: Range) -> bool:
        alike = entry.operation in ("replace", cause.operation)
        return (
            alike and entry.parameter == parameter and (suspect.joint is None or entry.target in (suspect.joint, None))
        )

    if not any(map(concerned, entries)) and (add or not cause.per_joint):
        value = centre.value(parameter, suspect.joint)
        entries = [*entries, Range(parameter=parameter, target=suspect.joint, centre=value, low=value, high=value)]
    return [_stretched(entry, cause, suspect) if concerned(entry) else entry for entry in entries]


def _stretched(entry: Range, cause: Cause, suspect: Suspect) -> Range:
    ends, update = [entry.low, entry.high], {}
    if cause.operation == "replace":
        found = suspect.value or NO_LIMIT
        ends = [*(end or NO_LIMIT for end in ends), found / PROPOSAL_SLACK, min(found * PROPOSAL_SLACK, NO_LIMIT)]
        update = {"distribution": "log_uniform", "centre": entry.centre or NO_LIMIT}
    elif cause.operation == "scale":
        ends += [end * suspect.value / suspect.expected for end in ends]
    else:
        ends += [end + suspect.value - suspect.expected for end in ends]
    low, high = min(ends), max(ends)
    if entry.operation == "replace":
        bounds = PARAMETERS[entry.parameter]
        floor = LOG_FLOOR * entry.low if entry.distribution == "log_uniform" else bounds.lowest
        low, high = max(low, floor, bounds.lowest), min(high, bounds.highest)
    reason = "; ".join(filter(None, [entry.reason, REASON]))
    return entry.model_copy(update={"low": low, "high": high, "reason": reason} | update)
