"""Whether one policy is ready for the robot, and why, from its runs with nothing changed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel

from robot_bridge.evaluate.evaluator import PolicyTest
from robot_bridge.evaluate.objectives import how_to_score
from robot_bridge.evaluate.scored_runs import ScoredRun
from robot_bridge.evaluate.statistics import RunStatistics, summarise
from robot_bridge.evaluate.worlds import UNCHANGED

GO_SHARE = 0.9

Verdict = Literal["go", "no-go", "not-scored"]


class PolicyVerdict(BaseModel):
    """How one policy does on this robot.

    Attributes:
        verdict: `no-go` if `run` would refuse, stop or guard it, or if it fails its task too often. Otherwise
            `go`, or `not-scored` if its task is not known.
        go: Whether the verdict is `go`.
        reason: The verdict's grounds, and the next step.
        refused: Whether `run` would refuse to start it. It then has no runs.
        runs: The runs that decide, which are those with nothing changed.
        commands: As its contract let them through. Zeros and drawn goals are left out.
    """

    policy: str
    verdict: Verdict
    go: bool
    reason: str
    refused: bool
    runs: RunStatistics
    commands: dict[str, float]


def judge(test: PolicyTest) -> PolicyVerdict:
    """The verdict on a policy whose runs are done."""
    runs = summarise(test.name, UNCHANGED.name, test.deciding_rows, test.objective)
    verdict = "no-go" if test.refusal else _verdict(test, runs)
    sentences = (
        [f"robot-bridge run would refuse {test.name}: {test.refusal}"]
        if test.refusal
        else _grounds(test, runs, verdict)
    )
    return PolicyVerdict(
        policy=test.name,
        verdict=verdict,
        go=verdict == "go",
        reason=" ".join(sentences),
        refused=test.refusal is not None,
        runs=runs,
        commands=test.commands,
    )


def commands_text(commands: Mapping[str, float]) -> str:
    """Commands for people, such as `vx=0.15, wz=0.3`."""
    return ", ".join(f"{name}={value:g}" for name, value in commands.items()) or "no command"


def _verdict(test: PolicyTest, runs: RunStatistics) -> Verdict:
    """Even a sound walker falls on some of the robots drawn, so a few falls are allowed. No other mishap is."""
    not_failed = sum(row.passed is not False for row in test.deciding_rows)
    if runs.faults or runs.blocked or runs.guarded or runs.collisions or not_failed < GO_SHARE * runs.runs:
        return "no-go"
    return "go" if test.objective and not test.too_little else "not-scored"


def _grounds(test: PolicyTest, runs: RunStatistics, verdict: Verdict) -> Iterator[str]:
    rows, objective = test.deciding_rows, test.objective
    nominal_only = rows[0].plant is None
    robots = "the best-estimate robot" if nominal_only else f"{runs.runs} simulated robots"
    mishaps = list(_mishaps(rows, test.runs.scorer.allow_table))
    if objective and nominal_only:
        yield f"{test.name} {'passes' if runs.passes else 'fails'} on {robots}."
    elif objective:
        yield f"{test.name} passes on {runs.passes} of {robots}, and a go needs {GO_SHARE:.0%}."
    elif verdict == "no-go":
        yield f"{test.name} was tried on {robots}."
    else:
        unhindered = "" if mishaps else ", and robot-bridge run would neither stop it nor hold it back there"
        yield f"{test.name} cannot be scored, as its task is not known. It was tried on {robots}{unhindered}."
    if objective:
        yield f"A run passes if the policy {objective.rule}, with no safety stop, collision or near miss."
    yield from mishaps
    if objective and objective.task and test.runs.robot.kind == "legged":
        unfollowed = Counter(commands_text(row.commands) for row in rows if not (row.passed or row.fell))
        if unfollowed:
            yield f"It stays up but fails with {'; '.join(f'{text} ({n})' for text, n in unfollowed.items())}."
    if verdict == "no-go" and objective and runs.passes >= GO_SHARE * runs.runs:
        yield "A go allows no invalid target, blocked joint, collision or near miss in any run."
    if verdict == "not-scored":
        yield test.too_little or how_to_score(test.runs.policy.contract, test.runs.robot)
    if test.runs.policy.announcement:
        yield _guessed_contract(test)
    if failed := {row.world for row in test.world_rows if row.passed is False}:
        worlds = len({row.world for row in test.world_rows})
        yield f"It has failures in {len(failed)} of {worlds} scenarios, which do not enter the verdict."
    if test.sensitivity_rows and not test.sensitivity_rows[-1].passed:
        yield "What breaks it first is not tested, as it already fails on the best-estimate robot."


def _guessed_contract(test: PolicyTest) -> str:
    name = test.runs.policy.contract.name
    doubt = f"All this holds only if it was trained as {name} was, for that contract was chosen by its shape alone."
    if test.runs.robot.kind != "arm":
        return doubt
    return f'{doubt} An arm moves on it only once you confirm that with `contract="{name}"`.'


def _mishaps(rows: Sequence[ScoredRun], allow_table: bool) -> Iterator[str]:
    """A sentence for each thing that went wrong in some run, with how many runs it was."""
    blocked = Counter(row.blocked_joint for row in rows if row.blocked_joint)
    joints = " or ".join(joint for joint, _ in blocked.most_common())
    moved_starts = sum(row.start_moved for row in rows)
    table = "from the table: if it is meant to touch it, add `allow_table=True`"
    if allow_table:
        table = "from pressing into the table, which it may only touch"
    happenings = {
        "a target is not finite, or the simulation diverges": sum(row.faulted for row in rows),
        "the robot falls": sum(row.fell for row in rows),
        f"{joints} is blocked, which stops robot-bridge run: check the load and the duty cap": blocked.total(),
        "its start pose is too near the table or the arm itself, so the guard starts it elsewhere": moved_starts,
        f"the guard holds the arm back {table}": sum(row.guarded_table > 0 for row in rows),
        "the guard holds the arm back from itself": sum(row.guarded_self > 0 for row in rows),
        "the arm touches the table": sum(row.hit_table for row in rows),
        "the arm touches itself": sum(row.hit_self for row in rows),
    }
    for what, count in happenings.items():
        if count:
            yield f"In {'that run' if len(rows) == 1 else f'{count} of the {len(rows)} runs'}, {what}."
