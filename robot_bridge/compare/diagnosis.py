"""Adjusts the simulated robots until they explain a run that was outside."""

import math
from dataclasses import dataclass, replace

from robot_bridge.compare.cause_search import Explanation
from robot_bridge.compare.causes import VOLTAGE
from robot_bridge.compare.checks import Assessment, assess
from robot_bridge.compare.predictors import Predictors
from robot_bridge.compare.thresholds import MAX_ALTERNATIVES, MAX_CAUSES, MOSTLY, NEARLY_AS_GOOD, WORTH_TRYING
from robot_bridge.types import Progress

SEARCHING = "Looking for the cause"


@dataclass(frozen=True, eq=False)
class RunDiagnosis:
    """Why a run was outside.

    Attributes:
        causes: The changes that explain it together.
        alternatives: Others that do nearly as well as the first.
        after: The checks with every cause applied. If one still fails, a mechanism is missing from the model.
    """

    causes: list[Explanation]
    alternatives: list[Explanation]
    after: Assessment


def diagnose(assessment: Assessment, progress: Progress) -> RunDiagnosis:
    """Take the conditions that the log states, then what the fit of a walk names, then search for the rest."""
    if stated := assessment.checks["recording"].explanations():
        assessment = _assess_with(assessment.predictors, *stated)
    found = _search(_from_walk(assessment), progress)
    progress(SEARCHING, 1.0)
    left = math.prod(1 - cause.share for cause in found.causes)
    if found.after.unexplained == "replay" and 1 - left < MOSTLY:
        found = RunDiagnosis([], [], assessment)
    # The supply changes every motor, so it leads. A late loop changes no joint's response, so it comes last.
    supply = [cause for cause in stated if cause.adjustment.cause == VOLTAGE]
    latency = [cause for cause in stated if cause.adjustment.cause != VOLTAGE]
    return RunDiagnosis([*supply, *found.causes, *latency], found.alternatives[:MAX_ALTERNATIVES], found.after)


def _from_walk(start: Assessment) -> RunDiagnosis:
    if "fit" in start.checks and (fitted := start.checks["fit"].explanations()):
        after = _assess_with(start.predictors, fitted[0])
        # If replay failed and still does, the fault is too large to be linear, or of a kind that the fit lacks.
        if not start.unexplained == after.unexplained == "replay":
            return RunDiagnosis(fitted[:1], fitted[1:], after)
    return RunDiagnosis([], [], start)


def _search(found: RunDiagnosis, progress: Progress) -> RunDiagnosis:
    while (failing := found.after.unexplained) and len(found.causes) < MAX_CAUSES:
        progress(SEARCHING, len(found.causes) / MAX_CAUSES)
        best, *others = found.after.checks[failing].explanations()
        if best.share < WORTH_TRYING:
            break
        after = _assess_with(found.after.predictors, best)
        # A policy's few figures, or the little that a strong cause leaves, are easily matched by accident.
        doubtful = failing == "policy" or any(best.share < MOSTLY <= cause.share for cause in found.causes)
        if doubtful and after.unexplained:
            break
        if not found.causes:
            found = replace(found, alternatives=[one for one in others if one.share > NEARLY_AS_GOOD * best.share])
        found = replace(found, causes=[*found.causes, best], after=after)
    return found


def _assess_with(predictors: Predictors, *causes: Explanation) -> Assessment:
    for cause in causes:
        predictors = predictors.adjusted(cause.adjustment)
    return assess(predictors, whole=False)
