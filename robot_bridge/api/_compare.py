"""`compare`: hold a real run against simulated robots."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

from robot_bridge.compare.checks import Assessment, assess
from robot_bridge.compare.diagnosis import RunDiagnosis, diagnose
from robot_bridge.compare.predictors import draw_predictors
from robot_bridge.compare.proposed_ranges import covering
from robot_bridge.compare.real_run import RealRun, run_of_logs, run_of_recording
from robot_bridge.compare.result import CompareResult as CompareResult
from robot_bridge.compare.summary import result_of
from robot_bridge.errors import InputError, require_seed
from robot_bridge.files import validated
from robot_bridge.logs.config import LogConfig, LogOptions, with_log_options
from robot_bridge.logs.load import is_recording, load_logs, protect_inputs
from robot_bridge.logs.reader import Recording, read_recording
from robot_bridge.outputs import results_folder, write_results
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.profile import Profile, load_profile
from robot_bridge.profile.ranges import Ranges, all_ranges, load_ranges
from robot_bridge.profile.zeros import as_run
from robot_bridge.report.comparison import comparison_page
from robot_bridge.robot.description import load_robot
from robot_bridge.types import Progress, StrPath, no_progress

logger = logging.getLogger(__name__)

FEWEST_ROBOTS, MOST_ROBOTS = 24, 256
REPORT, PROPOSED_RANGES = RESULT_FILES = "comparison.html", "proposed-ranges.json"
SIMULATING = "Simulating robots"


def compare(
    recording: StrPath,
    profile: StrPath | Profile,
    policy: StrPath | Policy | None = None,
    *,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    ranges: StrPath | Ranges | None = None,
    log_config: LogConfig | None = None,
    plants: int = 32,
    seed: int = 0,
    out: StrPath | Literal[False] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **log_options: Unpack[LogOptions],
) -> CompareResult:
    """Say whether a real run is one that simulation predicted, and if not, why not.

    Args:
        recording: A recording of `run`, however it ended. Without `policy`, any log.
        profile: The robot's, from `identify`.
        policy: The one that ran. Without it, the run is compared by replay alone.
        contract: The policy's. By default, the one that the recording holds.
        rate: The policy's, in Hz, in place of the contract's.
        ranges: What to draw simulated robots from. By default, the profile's own.
        log_config: How to read another tool's log. Its fields, such as `units`, can also be given one by one.
        plants: How many simulated robots to draw, from 24 to 256.
        seed: Of the draws.
        out: The folder for the report and any proposed ranges. By default a new one under ./out; False writes nothing.
        overwrite: Whether to replace an earlier comparison in `out`.
        progress: Called with a stage's name and the share of it that is done.
    """
    require_seed(seed)
    if not FEWEST_ROBOTS <= plants <= MOST_ROBOTS:
        raise InputError(f"`plants` cannot be {plants}.\nUse from {FEWEST_ROBOTS} to {MOST_ROBOTS} simulated robots.")
    config = with_log_options(log_config, log_options)
    if out:
        files = [one for one in (recording, profile, ranges) if not isinstance(one, Profile | Ranges)]
        protect_inputs([Path(out, name) for name in RESULT_FILES], files, config)
    profile = load_profile(profile)
    robot, ranges = profile.description(), _ranges_for(profile, ranges)
    if config.named_robot and config.named_robot.name != robot.name:
        raise InputError(f"the profile is of the {robot.title}.\nLeave out `robot`.")
    if is_recording(Path(recording)):
        recorded = read_recording(recording, robot)
        run = run_of_recording(recorded, _policy(recorded, policy, contract, rate) if policy else None)
    elif policy:
        raise InputError(f"{recording} is not a recording of run.\nLeave out `policy`, to compare it by replay alone.")
    else:
        run = run_of_logs(load_logs(recording, replace(config, robot=robot), progress=progress))
    if out is False:
        return _compare(run, profile, ranges, plants, seed, progress)[0]
    with results_folder(out, "compare", RESULT_FILES, overwrite) as folder:
        result, assessment, diagnosis = _compare(run, profile, ranges, plants, seed, progress)
        result.report, result.ranges = folder / REPORT, folder / PROPOSED_RANGES if result.proposed_ranges else None
        page = comparison_page(result, assessment, diagnosis)
        write_results({result.report: page, folder / PROPOSED_RANGES: result.proposed_ranges}, overwrite)
    return result


def _compare(
    run: RealRun, profile: Profile, ranges: Ranges, count: int, seed: int, progress: Progress
) -> tuple[CompareResult, Assessment, RunDiagnosis | None]:
    predictors = draw_predictors(run, profile, ranges.forms["law"], count, seed, progress)
    progress(SIMULATING, 0.0)
    assessment = assess(predictors)
    progress(SIMULATING, 1.0)
    diagnosis = None if assessment.inside else diagnose(assessment, progress)
    result = result_of(assessment, diagnosis)
    if diagnosis and diagnosis.causes:
        result.proposed_ranges = covering(ranges, [cause.to_cover for cause in diagnosis.causes], predictors.centre)
    return result, assessment, diagnosis


def _ranges_for(profile: Profile, given: StrPath | Ranges | None) -> Ranges:
    ranges = load_ranges(given) if given else all_ranges(as_run(profile))
    robot = profile.description()
    if "law" not in ranges.forms or load_robot(ranges.robot).joint_names != robot.joint_names:
        raise InputError(
            f"the ranges have no 'law' form for the {robot.title}.\nUse the ranges.json that identify wrote."
        )
    return ranges


def _policy(
    recorded: Recording, policy: StrPath | Policy, contract: StrPath | Contract | None, rate: float | None
) -> Policy:
    """The policy, by default under the contract that it ran with."""
    header = recorded.header
    if contract is None and header.contract:
        contract = validated(Contract, header.contract, recorded.path, "recording's contract")
    loaded = load_policy(policy, contract, rate=rate, robot=recorded.robot)
    if header.policy and Path(header.policy).name != loaded.name:
        logger.warning(f"{recorded.path} was made by {header.policy}, and is compared with {loaded.name}.")
    return loaded
