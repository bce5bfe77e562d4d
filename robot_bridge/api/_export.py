from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Literal, cast, get_args

from pydantic import BaseModel, Field

from robot_bridge.errors import InputError
from robot_bridge.export.mjcf import Change, export_mjcf
from robot_bridge.export.trainers import render_trainer
from robot_bridge.outputs import results_file, write_result
from robot_bridge.profile.profile import Form, Profile, load_profile
from robot_bridge.robot.mjcf import compile_spec, read_spec
from robot_bridge.types import StrPath

Target = Literal["mjcf", "playground", "mjlab", "isaaclab"]


class ExportResult(BaseModel):
    """What `export` made.

    Attributes:
        out: The file that was written, or None with `out=False`.
        text: The file's content. It is left out of the JSON.
        to: What the file is for.
        form: Which of the profile's fits it holds.
        changes: Each value that differs from the original MJCF's.
        replay_rms_deg: Each form's error on motion that its fit did not see, in degrees.
        loses_deg: Each simpler form's error above the full law's, in degrees.
        extra_delay: The loop's latency if the form cannot hold it, in s. Delay the controls by this in your step.
    """

    out: str | None
    text: str = Field("", exclude=True, repr=False)
    to: Target
    form: Form
    changes: list[Change]
    replay_rms_deg: dict[str, float]
    loses_deg: dict[str, float]
    extra_delay: float = 0.0


def export(
    profile: StrPath | Profile,
    to: str,
    *,
    model: StrPath | None = None,
    out: StrPath | Literal[False] | None = None,
    portable: bool = False,
    overwrite: bool = False,
) -> ExportResult:
    """Write a profile into a copy of a model, or into a Python file for a trainer.

    Args:
        profile: The measured robot, or its profile.json.
        to: "mjcf", "playground", "mjlab" or "isaaclab".
        model: Your MJCF, which is never changed. By default the robot's own. A trainer's file takes the names of
            joints and links from it.
        out: The file, or a folder for it. By default a new file under ./out. False writes nothing, and any paths in
            the result's `text` then start at the working folder.
        portable: Write the MJCF form for MuJoCo 3 and MJX.
        overwrite: Replace a file at `out`.
    """
    target = _target(to)
    if portable and target != "mjcf":
        raise InputError(f"`portable` is a form of MJCF; {target} gets the full law.\nLeave it out.")
    loaded = load_profile(profile)
    form: Form = "law" if target != "mjcf" else "portable" if portable else "mjcf"
    inputs = [loaded.description().mjcf, *([] if isinstance(profile, Profile) else [Path(profile)])]
    changes: list[Change] = []
    with _destination(out, target, overwrite) as path:
        if form == "law":
            text = render_trainer(loaded, target, None if model is None else compile_spec(read_spec(model)))
        else:
            text, changes, sources = export_mjcf(loaded, Path(model or loaded.description().mjcf), form, path)
            inputs += sources
        if out is not False:
            _require_not_an_input(path, inputs)
            write_result(path, text, overwrite or out is None)
    errors = {name: score.rms_deg for name, score in loaded.scores.items()}
    return ExportResult(
        out=None if out is False else str(path),
        text=text,
        to=target,
        form=form,
        changes=changes,
        replay_rms_deg=errors,
        loses_deg={name: errors[name] - errors["law"] for name in loaded.forms if {name, "law"} <= errors.keys()},
        extra_delay=loaded.loop_latency.value if form == "portable" else 0.0,
    )


def _target(to: str) -> Target:
    target = to.casefold().replace("-", "").replace("_", "")
    if target not in get_args(Target):
        raise InputError(f"cannot export to {to!r}.\nUse one of {', '.join(get_args(Target))}.")
    return cast(Target, target)


def _destination(out: StrPath | Literal[False] | None, target: Target, overwrite: bool) -> AbstractContextManager[Path]:
    stem, suffix = ("model", ".xml") if target == "mjcf" else (f"servos_{target}", ".py")
    if out is False:
        return nullcontext(Path(stem + suffix))
    path = None if out is None else Path(out)
    if path and (path.is_dir() or not path.suffix):
        path /= stem + suffix
    if path and path.suffix != suffix:
        raise InputError(f"an export to {target} is a {suffix} file.\nUse a name like {path.with_suffix(suffix)}.")
    return results_file(path, stem, suffix, overwrite)


def _require_not_an_input(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(
            f"{path} is part of the original model or profile, which is left alone.\nChoose another `out`."
        )
