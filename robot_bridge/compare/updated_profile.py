"""A profile with what a comparison found written into it."""

from collections.abc import Sequence

from robot_bridge.compare.causes import Cause
from robot_bridge.compare.result import Suspect
from robot_bridge.compare.suspects import Change, describe
from robot_bridge.profile.parameters import MASS, PARAMETERS
from robot_bridge.profile.profile import Estimate, Joints, Profile


def updated(profile: Profile, changes: Sequence[Change], source: str) -> Profile:
    """`profile` with each change in the law and in the simpler forms. `source` names the run that showed them."""
    # A fitted value holds at the old supply, so a new one comes last.
    for cause, suspect in sorted(changes, key=lambda change: change[0].parameter == "voltage"):
        profile = profile.model_copy(update=_fields(profile, cause, suspect))
    notes = [f"Updated from {source}, where {describe(suspect)} that it came from." for _, suspect in changes]
    provenance = profile.provenance.model_copy(update={"notes": (*profile.provenance.notes, *notes)})
    return Profile.model_validate(dict(profile) | {"provenance": provenance, "envelope": None})


def _fields(profile: Profile, cause: Cause, suspect: Suspect) -> dict[str, object]:
    shift = suspect.value - suspect.expected
    if cause.parameter == "loop_latency":
        return {"loop_latency": _possible("loop_latency", profile.loop_latency.plus(shift))}
    if cause.parameter == "payload":
        forms = {
            name: fit.model_copy(update={"payload": max(fit.payload + shift, 0.0)})
            for name, fit in profile.forms.items()
        }
        return {"payload": suspect.value, "forms": forms}
    if cause.parameter == MASS:
        usual, factor = Estimate(value=1, low=1, high=1, source="prior"), suspect.value / suspect.expected
        masses = {link: profile.link_mass.get(link, usual).times(factor) for link in profile.description().links}
        return {"link_mass": dict(profile.link_mass) | masses}
    forms = {
        name: fit.model_copy(update={"joints": _changed(fit.joints, cause, suspect)})
        for name, fit in profile.forms.items()
        if (name, cause.parameter) != ("portable", "delay")  # That form has no delay.
    }
    fields: dict[str, object] = {"joints": _changed(profile.joints, cause, suspect), "forms": profile.forms | forms}
    return fields | ({"supply_voltage": suspect.value} if cause.parameter == "voltage" else {})


def _changed(joints: Joints, cause: Cause, suspect: Suspect) -> Joints:
    def moved(name: str, old: Estimate) -> Estimate:
        if cause.operation == "replace":
            return Estimate(value=suspect.value, low=suspect.low, high=suspect.high, source="fitted")
        if cause.operation == "add":
            new = old.plus(suspect.value - suspect.expected)
            low, high = (new.value + end - suspect.value for end in (suspect.low, suspect.high))
        else:
            new = old.times(suspect.value / suspect.expected)
            low, high = (new.value * end / suspect.value for end in (suspect.low, suspect.high))
        if name != cause.parameter:
            return new
        return Estimate(value=new.value, low=low, high=high, source="fitted")

    names = {cause.parameter, *cause.also}
    return {
        joint: estimates | {name: _possible(name, moved(name, estimates[name])) for name in names & estimates.keys()}
        if suspect.joint in (None, joint)
        else estimates
        for joint, estimates in joints.items()
    }


def _possible(parameter: str, estimate: Estimate) -> Estimate:
    lowest, highest = PARAMETERS[parameter].bounds
    ends = {end: min(max(getattr(estimate, end), lowest), highest) for end in ("value", "low", "high")}
    return estimate.model_copy(update=ends)
