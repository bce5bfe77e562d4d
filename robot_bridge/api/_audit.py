"""`audit`: what a randomisation really does to a model."""

import sys
from collections.abc import Callable
from pathlib import Path

import mujoco
from pydantic import BaseModel

from robot_bridge.errors import InputError, require_seed
from robot_bridge.export.audit import (
    AuditFinding,
    DrawnSpan,
    audit_draws,
    audit_frame,
    measured_values,
    servo_spreads,
    unmatched_finding,
)
from robot_bridge.export.draws import Draws, draws_from_ranges, run_function
from robot_bridge.export.jaws import stated_shares
from robot_bridge.export.parts import find_servos
from robot_bridge.export.probe import sample_function
from robot_bridge.export.randomiser import Randomiser, duty_caps_of, form_of
from robot_bridge.export.trainers import TrainerFile, read_exported
from robot_bridge.frames.frame import Frame
from robot_bridge.frames.match import match_model, robot_of
from robot_bridge.profile.profile import Form, Profile, load_profile
from robot_bridge.profile.ranges import Ranges, load_ranges
from robot_bridge.robot.mjcf import compile_spec, read_spec
from robot_bridge.types import Progress, StrPath, no_progress

SAMPLES = range(20, 10_001)


class AuditResult(BaseModel):
    """What `audit` found.

    Attributes:
        samples: How many draws it looked at.
        form: Which of a profile's fits the values were taken for.
        findings: The faults. A sound randomisation has none.
        spreads: What each servo parameter spans over the draws.
        notes: What it could not check.
    """

    samples: int
    form: Form
    findings: list[AuditFinding]
    spreads: list[DrawnSpan]
    notes: list[str]


def audit(
    model: StrPath,
    *,
    ranges: StrPath | Ranges | None = None,
    function: StrPath | Callable[..., object] | None = None,
    profile: StrPath | Profile | None = None,
    form: Form | None = None,
    samples: int = 200,
    seed: int = 0,
    python: StrPath | None = None,
    progress: Progress = no_progress,
) -> AuditResult:
    """Sample a randomisation on a model, and report draws that do nothing, break physics or miss the robot.

    It also checks that the model's angles are the robot's. It writes nothing.

    Args:
        model: The MJCF that you train on, with its floor.
        ranges: A ranges.json, its content, or a trainer file from `export`. A file is only read.
        function: In place of `ranges`: a `domain_randomize(model, rng)`, or "FILE.py" or "FILE.py:NAME", which is run.
        profile: The measured robot, which the draws should include.
        form: Which of the profile's fits the values are meant to be. By default the one that suits the model.
        samples: How many draws to look at, from 20 to 10000.
        seed: The seed of the draws.
        python: The Python program that runs a `function` in a file. By default this one.
        progress: Called as the draws are made.
    """
    if (ranges is None) == (function is None):
        raise InputError("audit needs one randomisation.\nGive either `ranges` or `function`.")
    if samples not in SAMPLES:
        raise InputError(f"cannot audit {samples} samples.\nGive from {SAMPLES[0]} to {SAMPLES[-1]}.")
    require_seed(seed)
    compiled = compile_spec(read_spec(model))
    measured = None if profile is None else load_profile(profile)
    robot = measured.description() if measured else None
    findings, notes = [], []
    if ranges is not None:
        exported = _trainer_file(ranges)
        # A trainer file's torque limits are already under their caps.
        caps = {} if exported else duty_caps_of(measured.settings) if measured else None
        randomiser = Randomiser(compiled, exported.ranges if exported else load_ranges(ranges), form, duty_caps=caps)
        draws, form = draws_from_ranges(randomiser, samples, seed, progress), randomiser.form
        robot = robot or randomiser.robot
        findings = [unmatched_finding(entry) for entry in randomiser.unmatched]
    else:
        progress("Drawing", 0.0)
        draws, exported = _function_draws(Path(model), compiled, function, samples, seed, python or sys.executable)
        form = form or ("law" if exported else form_of(compiled))
        if not exported:
            notes.append("Only the model was audited: delay, noise and pushes in the environment's step are not seen.")
    if shown := robot or robot_of(compiled):
        findings += audit_frame(match_model(compiled, shown).frame, exported.frame if exported else Frame())
    else:
        notes.append("The model is no built-in robot, so its zeros were not checked. A `profile` names its robot.")
    servos = find_servos(compiled, robot)
    values = measured_values(measured, form, bool(draws.stated)) if measured else {}
    if measured and form != "law":
        for jaw, share in stated_shares(compiled, measured.description()).items():
            values["torque_limit", jaw] *= share
    findings += audit_draws(draws, servos, values)
    return AuditResult(samples=samples, form=form, findings=findings, spreads=servo_spreads(draws, servos), notes=notes)


def _trainer_file(ranges: StrPath | Ranges) -> TrainerFile | None:
    if isinstance(ranges, Ranges) or Path(ranges).suffix != ".py":
        return None
    if (found := read_exported(Path(ranges))) is None:
        raise InputError(f"{ranges} has no table of ranges from export.\nTo run it, give it as `function`.")
    return found


def _function_draws(
    path: Path, model: mujoco.MjModel, function: object, samples: int, seed: int, python: StrPath
) -> tuple[Draws, TrainerFile | None]:
    if callable(function):
        return Draws(model, sample_function(model, function, samples, seed), samples), None
    file, colon, name = str(function).rpartition(":")
    if not (colon and name.isidentifier()):
        file, name = str(function), "domain_randomize"
    exported = read_exported(Path(file))
    fields = run_function(path, Path(file), name, samples, seed, python)
    return Draws(model, fields, samples, exported.ranges.forms["law"] if exported else ()), exported
