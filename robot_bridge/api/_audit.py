import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mujoco
from pydantic import BaseModel

from robot_bridge.errors import InputError
from robot_bridge.export.audit import Finding, Spread, audit_draws, servo_spreads
from robot_bridge.export.draws import Draws, draws_from_ranges, run_function
from robot_bridge.export.parts import find_servos
from robot_bridge.export.probe import sample_function
from robot_bridge.export.randomiser import Randomiser, duty_caps_of, form_of
from robot_bridge.export.trainers import read_exported, trainer_ranges
from robot_bridge.profile.profile import Form, Profile, load_profile
from robot_bridge.profile.ranges import Ranges, load_ranges
from robot_bridge.robot.mjcf import compile_spec, read_spec
from robot_bridge.types import Progress, StrPath, no_progress

SAMPLES = range(20, 10_001)


class AuditResult(BaseModel):
    samples: int
    form: Form
    findings: list[Finding]
    spreads: list[Spread]
    notes: list[str]


def audit(
    model: StrPath,
    *,
    ranges: StrPath | Ranges | None = None,
    function: StrPath | Callable[..., Any] | None = None,
    profile: StrPath | Profile | None = None,
    form: Form | None = None,
    samples: int = 200,
    seed: int = 0,
    python: StrPath | None = None,
    progress: Progress = no_progress,
) -> AuditResult:
    """Sample a randomisation on `model`, and report draws that do nothing, break physics or miss `profile`.

    `ranges` is a ranges file or a trainer file from `export`, and is only read. `function` is a `domain_randomize`,
    or `FILE.py[:NAME]`, which `python` runs. `form` says which of the profile's fits the values are meant to be.
    """
    if (ranges is None) == (function is None):
        raise InputError("audit needs one randomisation.\nGive either --ranges FILE or --function FILE.py.")
    if samples not in SAMPLES:
        raise InputError(f"cannot audit {samples} samples.\nGive from {SAMPLES[0]} to {SAMPLES[-1]}.")
    compiled = compile_spec(read_spec(model))
    measured = None if profile is None else load_profile(profile)
    robot = measured.description() if measured else None
    findings, notes = [], []
    if ranges is not None:
        exported = _exported(ranges)
        # A trainer file's torque limits are already under their caps.
        caps = {} if exported else duty_caps_of(measured.settings) if measured else None
        randomiser = Randomiser(compiled, exported or load_ranges(ranges), form, duty_caps=caps)
        draws, form = draws_from_ranges(randomiser, samples, seed, progress), randomiser.form
        robot = robot or randomiser.robot
        findings = [_unmatched(entry.parameter, entry.target) for entry in randomiser.unmatched]
    else:
        progress("Drawing", 0.0)
        draws, exported = _function_draws(Path(model), compiled, function, samples, seed, python or sys.executable)
        form = form or ("law" if exported else form_of(compiled))
        if not exported:
            notes.append("Only the model was audited: delay, noise and pushes in the environment's step are not seen.")
    servos = find_servos(compiled, robot)
    findings += audit_draws(draws, servos, _measured(measured, form, bool(draws.stated)) if measured else {})
    return AuditResult(samples=samples, form=form, findings=findings, spreads=servo_spreads(draws, servos), notes=notes)


def _exported(ranges: StrPath | Ranges) -> Ranges | None:
    if isinstance(ranges, Ranges) or Path(ranges).suffix != ".py":
        return None
    if (found := read_exported(Path(ranges))) is None:
        raise InputError(f"{ranges} has no table of ranges from export.\nTo run it, give it with --function.")
    return found


def _function_draws(
    path: Path, model: mujoco.MjModel, function: Any, samples: int, seed: int, python: StrPath
) -> tuple[Draws, Ranges | None]:
    if callable(function):
        return Draws(model, sample_function(model, function, samples, seed), samples), None
    file, colon, name = str(function).rpartition(":")
    source, name = (Path(file), name) if colon and name.isidentifier() else (Path(function), "domain_randomize")
    exported = read_exported(source)
    fields = run_function(path, source, name, samples, seed, python)
    return Draws(model, fields, samples, exported.forms["law"] if exported else ()), exported


def _measured(profile: Profile, form: Form, latency_apart: bool) -> dict[tuple[str, str], float]:
    """Ranges state the loop's latency apart, while a model's delay includes it."""
    if form == "law":
        values = {(entry.parameter, str(entry.target)): entry.centre for entry in trainer_ranges(profile)}
    else:
        joints = profile.estimates(form)
        values = {(name, joint): estimate.value for joint in joints for name, estimate in joints[joint].items()}
    latency = 0.0 if latency_apart else profile.loop_latency.value
    return values | {("delay", joint): values["delay", joint] + latency for joint in profile.joints}


def _unmatched(parameter: str, target: str | None) -> Finding:
    message = f"The range of {parameter} on {target or 'the world'} has no effect: the model has no such thing."
    return Finding(code="no_effect", parameter=parameter, targets=[target] if target else [], message=message)
