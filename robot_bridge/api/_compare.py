"""`compare`: hold a real run against simulated robots."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

from robot_bridge.compare.comparison import Comparison, compare_runs, expected_of
from robot_bridge.compare.policy_run import PolicyRun
from robot_bridge.compare.proposed_ranges import covering
from robot_bridge.compare.result import CompareResult as CompareResult
from robot_bridge.compare.stretches import runs_of
from robot_bridge.compare.summary import result_of
from robot_bridge.compare.updated_profile import updated
from robot_bridge.errors import InputError, require_seed
from robot_bridge.files import validated
from robot_bridge.logs.config import LogConfig, LogOptions, with_log_options
from robot_bridge.logs.load import is_recording, load_logs, protect_inputs
from robot_bridge.logs.log import Log
from robot_bridge.logs.reader import Recording, read_recording
from robot_bridge.outputs import results_folder, write_results
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.loading import load_policy
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.term_files import load_terms
from robot_bridge.profile.profile import Profile, load_profile
from robot_bridge.profile.ranges import Ranges, all_ranges, load_ranges
from robot_bridge.profile.zeros import as_run
from robot_bridge.report.comparison import comparison_page
from robot_bridge.robot.description import load_robot
from robot_bridge.types import Progress, StrPath, no_progress

logger = logging.getLogger(__name__)

FEWEST_ROBOTS, MOST_ROBOTS = 24, 256
REPORT, UPDATED_PROFILE, PROPOSED_RANGES = RESULT_FILES = (
    "comparison.html",
    "updated-profile.json",
    "proposed-ranges.json",
)


def compare(
    recording: StrPath,
    profile: StrPath | Profile,
    policy: StrPath | Policy | None = None,
    *,
    contract: StrPath | Contract | None = None,
    rate: float | None = None,
    terms: StrPath | None = None,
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
        recording: A recording of `run`, however it ended, or a folder of them. Without `policy`, any logs.
        profile: The robot's, from `identify`.
        policy: The one that ran. Without it, the run is compared by replay alone.
        contract: The policy's. By default, the one that the recording holds.
        rate: The policy's, in Hz, in place of the contract's.
        terms: A Python file of yours that calls `register_term`. It is run.
        ranges: What to draw simulated robots from. By default, the profile's own.
        log_config: How to read another tool's log. Its fields, such as `units`, can also be given one by one.
        plants: How many simulated robots to draw, from 24 to 256.
        seed: Of the draws.
        out: The folder for the report and any updated profile. By default a new one under ./out; False writes nothing.
        overwrite: Whether to replace an earlier comparison in `out`.
        progress: Called with a stage's name and the share of it that is done.
        log_options: Fields of `log_config`, one by one.
    """
    require_seed(seed)
    if not FEWEST_ROBOTS <= plants <= MOST_ROBOTS:
        raise InputError(f"`plants` cannot be {plants}.\nUse from {FEWEST_ROBOTS} to {MOST_ROBOTS} simulated robots.")
    config = with_log_options(log_config, log_options)
    if out:
        files = [one for one in (recording, profile, ranges) if not isinstance(one, Profile | Ranges)]
        protect_inputs([Path(out, name) for name in RESULT_FILES], files, config)
    load_terms(terms)
    profile = load_profile(profile)
    robot, ranges = profile.description(), _ranges_for(profile, ranges)
    if config.named_robot and config.named_robot.name != robot.name:
        raise InputError(f"the profile is of the {robot.title}.\nLeave out `robot`.")
    sources = _read(Path(recording), replace(config, robot=robot), progress)
    judged, left_out = runs_of(sources)
    runs = list(judged.values())
    pairs = ((source, run) for number, run in judged.items() if isinstance(source := sources[number], Recording))
    recorded, own = next(pairs, (None, runs[0]))
    if policy and recorded is None:
        raise InputError(f"{recording} is not a recording of run.\nLeave out `policy`, to compare it by replay alone.")
    loaded = _policy(recorded, policy, contract, rate) if policy and recorded else None
    expected = expected_of(profile, ranges.forms["law"], runs[0].log, plants, seed)

    def judge() -> tuple[CompareResult, Comparison]:
        comparison, policy_run = compare_runs(runs, expected, progress), None
        if recorded and loaded:
            events = [event for event in comparison.events if event.log == own.log.name]
            policy_run = PolicyRun(recorded, loaded, own.on_feet, events)
        result, changes = result_of(comparison, policy_run)
        result.notes += left_out
        if changes:
            result.updated_profile = updated(profile, changes, Path(recording).name)
            result.proposed_ranges = covering(ranges, changes, expected.centre)
        return result, comparison

    if out is False:
        return judge()[0]
    with results_folder(out, "compare", RESULT_FILES, overwrite) as folder:
        result, comparison = judge()
        result.report = folder / REPORT
        if result.updated_profile:
            result.profile, result.ranges = folder / UPDATED_PROFILE, folder / PROPOSED_RANGES
        page = comparison_page(result, comparison, loaded.name if loaded else None)
        proposals = {folder / UPDATED_PROFILE: result.updated_profile, folder / PROPOSED_RANGES: result.proposed_ranges}
        write_results({result.report: page, **proposals}, overwrite)
    return result


def _read(path: Path, config: LogConfig, progress: Progress) -> list[Recording | Log]:
    """Our own recordings hold more than a log does: the phases, the IMU and the stop."""
    if is_recording(path):
        return [read_recording(path, config.robot)]
    logs = load_logs(path, config, progress=progress)
    return [log if log.stop_reason is None else read_recording(log.source, config.robot) for log in logs]


def _ranges_for(profile: Profile, given: StrPath | Ranges | None) -> Ranges:
    ranges = load_ranges(given) if given else all_ranges(as_run(profile))
    robot = profile.description()
    if "law" not in ranges.forms or load_robot(ranges.robot).joint_names != robot.joint_names:
        raise InputError(
            f"the ranges are not for the {robot.title}'s full servo model.\nUse the ranges.json that identify wrote."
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
