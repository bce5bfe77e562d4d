"""`tune`: optimise a small controller under randomisation, and study how wide that should be."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import joblib

from robot_bridge.errors import InputError, require_seed
from robot_bridge.evaluate.search import Budget
from robot_bridge.evaluate.tested_robot import load_subject
from robot_bridge.evaluate.worlds import plain_name
from robot_bridge.files import fresh_path, make_folder, write_document
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.report.widths import write_report
from robot_bridge.robot.description import Robot
from robot_bridge.tune.torque_joint import TorqueJoint
from robot_bridge.tune.tracker import Tracker, sweeping_motion
from robot_bridge.tune.widths import Task, Tuning, WidthRow, assess, median_run, medians, recommended, try_width
from robot_bridge.types import Array, Progress, StrPath, no_progress

EACH = "each"
MOST_THREADS = 8  # A round has about a hundred robots, and the threads meet after every step.
MAX_WIDTH, MAX_TUNINGS, MAX_ROUNDS, MAX_RUNS_A_ROUND = 10, 1000, 1000, 10_000
REPORT, DOCUMENT = "tuning.html", "tuning.json"


def tune(
    profile: StrPath | Profile | None = None,
    *,
    robot: StrPath | Robot | None = None,
    ranges: StrPath | Ranges | None = None,
    widths: Sequence[float] | None = None,
    only: str | Sequence[str] = (),
    seeds: int = 1,
    seed: int = 0,
    rounds: int = Budget.rounds,
    candidates: int = Budget.candidates,
    plants: int | None = None,
    jobs: int | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Tuning:
    """Tune a tracking policy for an arm or a bench, and write it to the folder `out` as `policy.onnx`.

    With no profile and no robot, repeat the published study on its torque-controlled joint. Each of the `widths` is
    tuned `seeds` times, with everything randomised, or else with one parameter of `only` at a time.
    """
    task = _task(profile, robot, ranges, jobs)
    widths = sorted(set(widths or task.usual_widths))
    plants = task.usual_plants if plants is None else plants
    only = [plain_name(name) for name in ([only] if isinstance(only, str) else only)]
    varied: Sequence[str | None] = task.parameters if EACH in only else list(dict.fromkeys(only)) or [None]
    _check(task, widths, varied, range(seed, seed + seeds), rounds, candidates * plants)
    budget = Budget(rounds, candidates, max(candidates // 4, 2), task.extra_spread)
    folder, policy = _destination(out, overwrite, isinstance(task, Tracker))
    make_folder(folder)

    runs: list[tuple[Array, WidthRow]] = []
    studied = list(product(varied, widths))
    baseline = [(None, 0.0)] if len(varied) > 1 and len(widths) == 1 and widths[0] else []
    cases = list(product([*studied, *baseline], range(seed, seed + seeds)))

    def advance(stage: str, done: float) -> None:
        progress(stage, (len(runs) + done) / len(cases))

    for (parameter, width), own_seed in cases:
        runs.append(try_width(task, width, parameter, budget, plants=plants, seed=own_seed, progress=advance))
    tried, narrow = ([row for _, row in part] for part in (runs[: len(studied) * seeds], runs[len(studied) * seeds :]))
    rows = medians(tried)
    result = Tuning(task=task.name, recommended=recommended(rows), rows=rows, runs=tried)
    result.baseline = next(iter(medians(narrow)), None)
    if isinstance(task, Tracker):
        chosen, result.recommended = median_run(runs, result.recommended)
        result.policy = str(task.write(chosen, policy))
        result.untuned = assess(task, task.start, 0.0)
    else:
        result.published = [assess(task, candidate, width) for width, candidate in task.published.items()]
    result.report = str(write_report(folder / REPORT, result))
    write_document(folder / DOCUMENT, result)
    return result


def _task(
    profile: StrPath | Profile | None, robot: StrPath | Robot | None, ranges: StrPath | Ranges | None, jobs: int | None
) -> Tracker | TorqueJoint:
    if profile is None and robot is None:
        if ranges is not None:
            raise InputError("the ranges need a robot to vary.\nGive --profile from identify too, or --robot.")
        return TorqueJoint()
    subject = load_subject(profile, robot=robot, ranges=ranges)
    if subject.robot.kind == "legged":
        raise InputError(
            f"tune makes a tracking policy for an arm, and the {subject.robot.title} walks.\n"
            "To tune a gait with the same optimiser, see docs/duck-gait.md."
        )
    threads = min(jobs or joblib.cpu_count(), MOST_THREADS)
    return Tracker(subject.unit, subject.ranges, sweeping_motion(subject.unit), threads=threads)


def _check(
    task: Task, widths: Sequence[float], varied: Sequence[str | None], seeds: range, rounds: int, runs: int
) -> None:
    if not all(0 <= width <= MAX_WIDTH for width in widths):
        advice = f"Give numbers from 0 to {MAX_WIDTH}, with a decimal point for a fraction."
        raise InputError(f"the widths cannot be {', '.join(map(str, widths))}.\n{advice}")
    require_seed(seeds.start)
    if not 1 <= rounds <= MAX_ROUNDS:
        raise InputError(f"rounds cannot be {rounds}.\nGive a number from 1 to {MAX_ROUNDS}.")
    if unknown := [name for name in varied if name is not None and name not in task.parameters]:
        raise InputError(f"{unknown[0]!r} is not randomised here.\nUse {EACH}, or one of {', '.join(task.parameters)}.")
    if not 1 <= len(varied) * len(widths) * (seeds.stop - seeds.start) <= MAX_TUNINGS:
        raise InputError(f"parameters × widths × seeds must be from 1 to {MAX_TUNINGS}.\nChange one of them.")
    if not 1 <= runs <= MAX_RUNS_A_ROUND:
        raise InputError(f"candidates × plants must be from 1 to {MAX_RUNS_A_ROUND}.\nChange one of them.")


def _destination(out: StrPath | None, overwrite: bool, writes_policy: bool) -> tuple[Path, Path]:
    """The folder and the policy's path. `out` may name either."""
    path = Path(out) if out else fresh_path("tune")
    policy = path if path.suffix.casefold() == ".onnx" else path / "policy.onnx"
    if policy == path and not writes_policy:
        raise InputError("the published experiment makes no policy.\nGive --out a folder, or add --profile or --robot.")
    files = [*([policy] if writes_policy else []), policy.parent / DOCUMENT, policy.parent / REPORT]
    if not overwrite and (taken := [file for file in files if file.exists()]):
        raise InputError(f"{taken[0]} exists already.\nGive --out another place, or add --overwrite.")
    return policy.parent, policy
