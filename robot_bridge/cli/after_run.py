"""What to type after `run`: from the emulator to a dry run, from that to a real one, and then to `compare`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from robot_bridge.cli.commands.compare import step_with_updated_profile
from robot_bridge.cli.next_step import NextStep, is_emulated, next_step, real_dry_run

if TYPE_CHECKING:
    from robot_bridge.api._run import RunResult

# An emulated robot's zeros would be wrong on a real one.
ONLY_FOR_THAT_RUN = "port", "calibration", "imu_calibration", "allow_leader", "view", "compare", "paused"


class RunRequest(NamedTuple):
    """What `run` was given. `options` has the rest that a further run should keep, which --yes never is."""

    policy: Path
    port: str | None
    robot: str | None
    calibration: Path | None
    profile: Path | None
    dry_run: bool
    options: Mapping[str, object]


def step_after_run(result: "RunResult", asked: RunRequest) -> NextStep:
    """A robot that is left holding comes before all else."""
    emulated = is_emulated(result.port)
    robot, emulated_profile = _robot_and_emulated_profile(result, asked)
    profile = asked.profile or emulated_profile
    this_robot = {"port": asked.port, "robot": asked.robot, "calibration": asked.calibration}
    again = {**this_robot, "profile": asked.profile, **asked.options}
    if result.robot_state in ("holding", "unknown") and not emulated:
        return next_step("support the robot, and let it go limp", "release", port=result.port, robot=asked.robot)
    if result.stop_reason in ("fallen", "policy_fault"):
        kept = {name: asked.options[name] for name in ("contract", "rate", "terms", "command")}
        kept |= {"profile": profile} if profile else {"robot": robot}
        return next_step("see where it breaks", "evaluate", asked.policy, **kept)
    if result.stop_reason not in ("finished", "interrupted"):
        return next_step("check the robot", "doctor", **this_robot)
    if asked.dry_run:
        return next_step("if those angles look right, let it move", "run", asked.policy, **again)
    can_be_compared = asked.profile and result.recording and not (result.comparison or result.comparison_error)
    if can_be_compared and asked.profile != emulated_profile:  # A profile's own emulation would only agree with it.
        return next_step(
            "see whether it moved as simulation predicts",
            "compare",
            result.recording,
            profile=asked.profile,
            policy=None if result.earlier or asked.options["terms"] else asked.policy,
        )
    if result.comparison and result.comparison.profile:
        described = {name: asked.options[name] for name in ("contract", "rate", "terms", "command")}
        return step_with_updated_profile(result.comparison.profile, asked.policy, **described)
    if emulated:
        again |= dict.fromkeys(ONLY_FOR_THAT_RUN) | {"robot": robot, "profile": profile}
        return real_dry_run(asked.policy, result.cameras, **again)
    if result.comparison and result.comparison.verdict != "outside":
        return next_step("run it again", "run", asked.policy, **again)
    setting = {name: asked.options[name] for name in ("table_height", "payload", "allow_leader")}
    return next_step("measure the robot, for runs to be compared with", "identify", **this_robot, **setting)


def _robot_and_emulated_profile(result: "RunResult", asked: RunRequest) -> tuple[str, Path | None]:
    """The robot's name or TOML file, and the profile that an emulator's URL gives, if any."""
    if not is_emulated(result.port):
        return asked.robot or result.robot, None
    from robot_bridge.emulator.url import parse_url

    robot, settings = parse_url(result.port)
    emulated = next((Path(setting.value) for setting in settings if setting.name == "profile"), None)
    return robot.source, emulated
