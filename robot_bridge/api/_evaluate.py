"""`evaluate`: test policies across worlds and unseen plants."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from robot_bridge.api._evaluation_session import EvaluationSession
from robot_bridge.evaluate.checkpoints import find_checkpoints
from robot_bridge.evaluate.evaluation import Evaluation, Evaluator, Plan
from robot_bridge.evaluate.tested_robot import load_subject
from robot_bridge.evaluate.trials import run_jobs
from robot_bridge.evaluate.video import open_camera
from robot_bridge.evaluate.worlds import parse_sweep, parse_world
from robot_bridge.physics.fleet import fleet_spec
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.robot.description import Robot
from robot_bridge.types import Progress, StrPath, no_progress


def evaluate(
    policies: StrPath | Policy | Sequence[StrPath | Policy],
    *,
    profile: StrPath | Profile | None = None,
    model: StrPath | None = None,
    robot: StrPath | Robot | None = None,
    ranges: StrPath | Ranges | None = None,
    sweeps: str | Sequence[str] = (),
    worlds: str | Sequence[str] = (),
    plants: int | None = None,
    commands: Mapping[str, Any] | None = None,
    duration: float = 5.0,
    settle: float | None = None,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    sensitivity: bool = True,
    tolerance: float | None = None,
    rated_torque: float | None = None,
    allow_table: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    dask: Any = None,
    watch: bool = False,
    patience: float | None = None,
    traces: bool = False,
    video: bool = False,
    out: StrPath | None = None,
    progress: Progress = no_progress,
    notify: Callable[[str], None] = lambda message: None,
) -> Evaluation:
    """Test ONNX files, folders of them or Policy objects, and write the results to the folder `out`.

    `sweeps` and `worlds` are texts as on the command line. `dask` is a scheduler's address or a `distributed.Client`.
    With `watch` it returns on Ctrl-C, or once no checkpoint has come for `patience` seconds.
    """
    given = [policies] if isinstance(policies, str | os.PathLike | Policy) else list(policies)
    paths = [Path(entry) for entry in given if not isinstance(entry, Policy)]
    sweeps, worlds = ([texts] if isinstance(texts, str) else texts for texts in (sweeps, worlds))
    named = [*(world for text in sweeps for world in parse_sweep(text)), *map(parse_world, worlds)]
    plan = Plan(
        named, plants, commands or {}, duration, settle, seed, sensitivity, tolerance, rated_torque, allow_table
    )
    subject, tell = load_subject(profile, model, robot, ranges), functools.cache(notify)
    with ExitStack() as stack:
        session = EvaluationSession(
            Evaluator(subject, plan, tell),
            load=lambda entry: load_policy(entry, contract, rate=rate, robot=subject.robot),
            run=functools.partial(run_jobs, workers=jobs, dask=dask, progress=progress),
            paths=paths,
            watching=watch,
            out=out,
            traces=traces,
            camera=stack.enter_context(open_camera(fleet_spec(subject.robot, mjcf=subject.mjcf))) if video else None,
            progress=progress,
            notify=notify,
            notify_once=tell,
        )
        if watch:
            return session.watch(patience)
        session.test([*(entry for entry in given if isinstance(entry, Policy)), *find_checkpoints(paths)])
        return session.result()
