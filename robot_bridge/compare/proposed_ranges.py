"""Ranges widened until they cover a run."""

from collections.abc import Sequence

from robot_bridge.compare.causes import NO_LIMIT, Adjustment
from robot_bridge.compare.thresholds import PROPOSAL_SLACK
from robot_bridge.profile.parameters import PARAMETERS
from robot_bridge.profile.ranges import Ranges
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import Range

LOG_FLOOR = 0.01  # Of its old bottom: as near to zero as a logarithmic range is stretched.
REASON = "widened to cover a compared run"


def covering(ranges: Ranges, changes: Sequence[Adjustment], centre: RobotParams) -> Ranges:
    """`ranges` stretched over `changes`. `centre` gives the value of a parameter that has no range yet."""
    forms = {}
    for form, original in ranges.forms.items():
        entries = list(original)
        for change in changes:
            for parameter in (change.cause.parameter, *change.cause.also):
                entries = _widened(entries, parameter, change, centre, add=form == "law")
        forms[form] = tuple(entries)
    return ranges.model_copy(update={"forms": forms})


def _widened(entries: list[Range], parameter: str, change: Adjustment, centre: RobotParams, add: bool) -> list[Range]:
    """A simpler form gets no new range for a servo parameter, since it may have no way to express it."""

    def concerned(entry: Range) -> bool:
        alike = entry.operation == "replace" or entry.operation == change.cause.operation
        return alike and entry.parameter == parameter and (change.joint is None or entry.target in (change.joint, None))

    if not any(map(concerned, entries)) and (add or not change.cause.per_joint):
        value = centre.value(parameter, change.joint)
        entries = [*entries, Range(parameter=parameter, target=change.joint, centre=value, low=value, high=value)]
    return [_stretched(entry, change) if concerned(entry) else entry for entry in entries]


def _stretched(entry: Range, change: Adjustment) -> Range:
    ends, amount, update = [entry.low, entry.high], change.amount, {}
    if change.cause.operation == "invert":
        found = min(1 / amount, NO_LIMIT) if amount else NO_LIMIT
        ends = [*(end or NO_LIMIT for end in ends), found / PROPOSAL_SLACK, min(found * PROPOSAL_SLACK, NO_LIMIT)]
        update = {"distribution": "log_uniform", "centre": entry.centre or NO_LIMIT}
    else:
        ends += [end * amount if change.cause.operation == "scale" else end + amount for end in ends]
    low, high = min(ends), max(ends)
    if entry.operation == "replace":
        bounds = PARAMETERS[entry.parameter]
        floor = LOG_FLOOR * entry.low if entry.distribution == "log_uniform" else bounds.lowest
        low, high = max(low, floor, bounds.lowest), min(high, bounds.highest)
    reason = "; ".join(filter(None, [entry.reason, REASON]))
    return entry.model_copy(update={"low": low, "high": high, "reason": reason} | update)
