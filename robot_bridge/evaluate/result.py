"""What `evaluate` concludes from the runs of all its policies."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel

from robot_bridge.errors import BridgeError
from robot_bridge.evaluate.evaluator import Evaluator, PolicyTest
from robot_bridge.evaluate.ranking import RankedPolicy, rank
from robot_bridge.evaluate.scored_runs import ScoredRun
from robot_bridge.evaluate.sensitivity import Sensitivity
from robot_bridge.evaluate.statistics import RunStatistics, grouped, summarise
from robot_bridge.evaluate.verdicts import PolicyVerdict, Verdict, commands_text, judge

EXIT_STATUSES: dict[Verdict, int] = {"go": 0, "no-go": BridgeError.exit_status, "not-scored": 4}
QUOTED_POLICIES = 3  # Of those that cannot be ranked, how many have their reasons repeated in the overall one.


class EvaluateResult(BaseModel):
    """The verdict on one or more policies, and all the figures behind it.

    Attributes:
        verdict: That of the `best` policy. If there is none, `not-scored` if any policy's is, and else `no-go`.
        best: The first of `ranking`, or the only policy. None if there are several and none can be ranked.
        best_file: Its path, if it came from a file.
        reason: The verdict's grounds, and the next step.
        task: The name of the task that chose and judged the runs, if one did. `error_title` says what its error is.
        rule: What a policy must do for a run to pass. None if no policy is ranked, like `score`.
        score: The field of a row that is scored.
        commands: The best policy's.
        duration: The length of a run, in s.
        rated_torque: What the joints' use is counted against, in N m.
        rows: One for each run in the worlds that were asked for, or with none, on the unchanged robot.
        worlds: Those rows' statistics, for each policy and world.
        ranking: The policies that were run on a known task, the best first.
        readiness: Every policy's own verdict.
        sensitivity: What each policy leans on, the most first.
        simulated_seconds: The length of all runs together.
        skipped: Why each checkpoint that could not be tested was not.
        interrupted: Whether Ctrl-C ended the watching.
        report: The path of the HTML page. None if nothing was written.
        files: The paths of all files that were written.
    """

    format_version: Literal[1] = 1
    robot: str
    verdict: Verdict
    best: str | None
    best_file: str | None = None
    reason: str
    task: str | None = None
    error_title: str | None = None
    rule: str | None
    score: str | None
    commands: dict[str, float]
    duration: float
    rated_torque: float
    rows: list[ScoredRun]
    worlds: list[RunStatistics]
    ranking: list[RankedPolicy]
    readiness: list[PolicyVerdict]
    sensitivity: list[Sensitivity]
    simulated_seconds: float
    skipped: dict[str, str] = {}
    interrupted: bool = False
    report: str | None = None
    files: list[str] = []

    @property
    def exit_status(self) -> int:
        """0 for a go, 1 for a no-go and 4 for not-scored."""
        return EXIT_STATUSES[self.verdict]


def conclude(evaluator: Evaluator, tests: Sequence[PolicyTest]) -> EvaluateResult:
    """Judge and rank policies whose runs are done."""
    verdicts = {test.name: judge(test) for test in tests}
    objectives = {test.name: test.objective for test in tests if test.objective and test.rows}
    ranking = []
    if objectives:
        rows = {test.name: test.reported_rows for test in tests if test.name in objectives}
        go = {name for name, entry in verdicts.items() if entry.go}
        ranking = rank(rows, next(iter(objectives.values())), go)
    best = verdicts[ranking[0].policy] if ranking else verdicts[tests[0].name] if len(tests) == 1 else None
    objective = objectives.get(best.policy) if best else None
    task = objective.task if objective else None
    unscored = any(entry.verdict == "not-scored" for entry in verdicts.values())
    return EvaluateResult(
        robot=evaluator.population.robot.name,
        verdict=best.verdict if best else "not-scored" if unscored else "no-go",
        best=best.policy if best else None,
        reason=" ".join(_reason(best, verdicts, ranking, evaluator.population.measured)),
        task=task.name if task else None,
        error_title=task.error_title if task else None,
        rule=objective.rule if objective else None,
        score=objective.score if objective else None,
        commands=best.commands if best else {},
        duration=evaluator.config.duration,
        rated_torque=evaluator.rated_torque,
        rows=[row for test in tests for row in test.reported_rows],
        worlds=[
            summarise(test.name, world, own, test.objective)
            for test in tests
            for world, own in grouped(test.reported_rows, lambda row: row.world).items()
        ],
        ranking=ranking,
        readiness=list(verdicts.values()),
        sensitivity=[entry for test in tests for entry in test.sensitivities()],
        simulated_seconds=sum(row.seconds for test in tests for row in test.rows),
    )


def _reason(
    best: PolicyVerdict | None, verdicts: Mapping[str, PolicyVerdict], ranking: Sequence[RankedPolicy], measured: bool
) -> Iterator[str]:
    if best is None:
        yield f"None of the {len(verdicts)} policies can be ranked, so none is the best."
        reasons = [entry.reason for entry in verdicts.values()]
        yield from reasons[:QUOTED_POLICIES]
        if len(reasons) > QUOTED_POLICIES:
            yield "The table has the others."
    else:
        yield best.reason
        if any(verdicts[entry.policy].commands != best.commands for entry in ranking):
            yield f"It ran with {commands_text(best.commands)}, and is ranked against runs with other commands."
        if ranking and (unranked := len(verdicts) - len(ranking)):
            yield f"Not ranked, for a refusal or an unknown task: {unranked} of the {len(verdicts)} policies."
    if not measured and not all(entry.refused for entry in verdicts.values()):
        yield "For a verdict on your own robot, give its `profile`."
