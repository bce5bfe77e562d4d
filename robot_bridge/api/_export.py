from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel

from robot_bridge.errors import InputError
from robot_bridge.export.mjcf import Change, export_mjcf
from robot_bridge.export.trainers import render_trainer
from robot_bridge.files import fresh_path, read_bytes, write_atomically
from robot_bridge.physics.scene import compile_spec, read_spec
from robot_bridge.profile.profile import Form, Profile, load_profile
from robot_bridge.types import StrPath

Target = Literal["mjcf", "playground", "mjlab", "isaaclab"]


class Export(BaseModel):
    out: str
    to: Target
    form: Form
    changes: list[Change]
    replay_rms_deg: dict[str, float]  # Of each form, on motion that its fit did not see.
    loses_deg: dict[str, float]  # Each simpler form's error above the full law's.
    extra_delay: float = 0.0  # Seconds of loop latency that the form cannot hold, for the user's step to add.


def export(
    profile: StrPath | Profile,
    to: str,
    *,
    model: StrPath | None = None,
    out: StrPath | None = None,
    portable: bool = False,
    overwrite: bool = False,
) -> Export:
    """Write a profile into a copy of `model`, or into a Python file for a trainer.

    `portable` gives the MJCF form for MuJoCo 3 and MJX. For a trainer, `model` supplies the joints' and links' names.
    """
    target = to.casefold().replace("-", "").replace("_", "")
    if target not in get_args(Target):
        raise InputError(f"cannot export to {to!r}.\nUse one of {', '.join(get_args(Target))}.")
    if portable and target != "mjcf":
        raise InputError(f"--portable is a form of MJCF; {target} gets the full law.\nLeave it out.")
    loaded = load_profile(profile)
    path = _destination(out, target)
    form: Form = "law" if target != "mjcf" else "portable" if portable else "mjcf"
    changes: list[Change] = []
    sources: list[Path] = []
    if form == "law":
        compiled = None if model is None else compile_spec(read_spec(model))
        text = render_trainer(loaded, target, compiled)
    else:
        text, changes, sources = export_mjcf(loaded, Path(model or loaded.description().mjcf), form, path)
    if path.exists():
        if any(source.exists() and path.samefile(source) for source in sources):
            raise InputError(f"{path} is part of the original model, which is left alone.\nChoose another --out.")
        if not overwrite and read_bytes(path) not in (b"", text.encode()):
            raise InputError(f"{path} exists.\nChoose another --out, or add --overwrite.")
    write_atomically(path, text)
    errors = {name: score.rms_deg for name, score in loaded.scores.items()}
    loses = {name: errors[name] - errors["law"] for name in loaded.forms if {name, "law"} <= errors.keys()}
    extra = loaded.loop_latency.value if form == "portable" else 0.0
    return Export(
        out=str(path), to=target, form=form, changes=changes, replay_rms_deg=errors, loses_deg=loses, extra_delay=extra
    )


def _destination(out: StrPath | None, target: str) -> Path:
    stem, suffix = ("model", ".xml") if target == "mjcf" else (f"servos_{target}", ".py")
    if out is None:
        return fresh_path(stem, suffix)
    path = Path(out)
    if path.is_dir() or not path.suffix:
        return path / f"{stem}{suffix}"
    if path.suffix != suffix:
        raise InputError(f"an export to {target} is a {suffix} file.\nUse a name like {path.with_suffix(suffix)}.")
    return path
