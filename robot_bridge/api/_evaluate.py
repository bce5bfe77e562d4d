"""`evaluate`: test policies across worlds and unseen simulated robots."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, Unpack

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.evaluate.batches import DaskClient, Workers
from robot_bridge.evaluate.checkpoints import find_checkpoints
from robot_bridge.evaluate.config import EvaluateConfig, EvaluateOptions, split_options
from robot_bridge.evaluate.evaluator import Evaluator
from robot_bridge.evaluate.notes import each_note_once
from robot_bridge.evaluate.population import load_population
from robot_bridge.evaluate.result import EvaluateResult
from robot_bridge.evaluate.session import EvaluationSession
from robot_bridge.evaluate.video import open_filmer
from robot_bridge.evaluate.worlds import Scale, Shift
from robot_bridge.motion.config import SafetyConfig, with_options
from robot_bridge.outputs import results_folder
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.term_files import load_terms
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.report.evaluation_folder import MAIN_FILES, EvaluationFolder
from robot_bridge.robot.description import Robot
from robot_bridge.tasks.built_in import find_task
from robot_bridge.tasks.reach import Reach
from robot_bridge.tasks.task import Task
from robot_bridge.tasks.walk import Walk
from robot_bridge.types import Progress, StrPath, no_progress

__all__ = ["EvaluateConfig", "EvaluateResult", "Scale", "Shift", "evaluate"]


@each_note_once()
def evaluate(
    policies: StrPath | Policy | Sequence[StrPath | Policy],
    *,
    task: str | Task | None = None,
    profile: StrPath | Profile | None = None,
    model: StrPath | None = None,
    robot: StrPath | Robot | None = None,
    ranges: StrPath | Ranges | None = None,
    calibration: StrPath | Calibration | None = None,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    terms: StrPath | None = None,
    config: EvaluateConfig | None = None,
    safety: SafetyConfig | None = None,
    jobs: int | None = None,
    dask: str | DaskClient | None = None,
    watch: bool = False,
    patience: float | None = None,
    traces: bool = False,
    video: bool = False,
    out: StrPath | Literal[False] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **options: Unpack[EvaluateOptions],
) -> EvaluateResult:
    """Run policies on simulated robots under the limits of `run`, rank them, and say whether the best is ready.

    Args:
        policies: ONNX files, folders of them, or `Policy` objects.
        task: `walk`, `reach`, `lift`, or a `Task`. By default a walker gets `walk`, unless it is given `commands`, and
            any other policy does what its contract says.
        profile: The measured robot to test on.
        model: An MJCF scene. Without a profile, its own actuators drive the joints.
        robot: A robot with typical servos, in place of a profile.
        ranges: What the simulated robots are drawn from. By default the profile's.
        calibration: The one that `run` will use. By default the profile's, or else a typical one.
        contract: A contract, its file or a built-in one's name, for policies that carry none.
        rate: The control rate in Hz, where the contract leaves it out.
        terms: A Python file of yours that calls `register_term`. It is run.
        config: The runs that each policy gets.
        safety: The limits that `run` will have.
        jobs: How many cores to use. By default all.
        dask: A Dask scheduler's address or a `distributed.Client`, to simulate on.
        watch: Keep testing checkpoints as training writes them, until Ctrl-C.
        patience: End the watching once no checkpoint has come for this many seconds.
        traces: Also write each world's torques at every physics step.
        video: Also film the best policy in each world.
        out: The folder for the results. By default a new one under ./out. False writes nothing.
        overwrite: Replace an earlier evaluation in that folder.
        progress: Is told each stage, and the share of it that is done.
        **options: Any field of `config` or `safety`, such as `plants=8` or `allow_table=True`.
    """
    given = [policies] if isinstance(policies, str | os.PathLike | Policy) else list(policies)
    paths = [Path(entry) for entry in given if not isinstance(entry, Policy)]
    loaded = [entry for entry in given if isinstance(entry, Policy)]
    if out is False and (traces or video):
        raise InputError("traces and videos are files, and `out=False` writes none.\nGive `out` a folder.")
    if watch and (loaded or not paths):
        raise InputError("only files and folders can be watched.\nName the folder that training writes checkpoints to.")
    limits, run_options = split_options(options)
    load_terms(terms)
    config = replace(config or EvaluateConfig(), **run_options)
    chosen = None if task is None else find_task(task)
    if isinstance(chosen, Reach) and config.tolerance:
        chosen = replace(chosen, tolerance=config.tolerance)
    population = load_population(profile, model, robot, ranges, calibration, with_options(safety, limits), chosen)
    load = partial(load_policy, contract=contract, rate=rate, robot=population.robot, by_shape=True)
    evaluator = Evaluator(population, config, usual_task=Walk())
    session = EvaluationSession(evaluator, load, Workers(jobs, dask, progress), paths, watch)

    with ExitStack() as stack:
        folder = None
        if out is not False:
            path = stack.enter_context(results_folder(out, "evaluate", MAIN_FILES, overwrite))
            camera = stack.enter_context(open_filmer(population.scene())) if video else None
            folder = EvaluationFolder(path, population.scene(), overwrite, traces, camera, progress)
        if watch:
            session.watch(patience, partial(folder.write, tests=session.tests) if folder else lambda result: None)
        else:
            planned = session.plan([*loaded, *find_checkpoints(paths)])
            if folder:
                folder.require_room(planned)
            session.simulate(planned)
        result = session.result()
        if folder:
            folder.write(result, session.tests, film=True)
        return result
