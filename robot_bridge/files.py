"""Bounded reads, validated documents and atomic writes."""

import atexit
import json
import os
import tomllib
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from robot_bridge.errors import InputError
from robot_bridge.types import StrPath

MAX_DOCUMENT_BYTES = 16 * 2**20


class Document(BaseModel):
    """Base of our own file schemas: immutable, finite, and strict about misspelt keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


ModelT = TypeVar("ModelT", bound=BaseModel)


def shipped(*parts: str) -> Path:
    """A file from `sim/`, `calibration/` or `udev/`, which a wheel holds inside the package."""
    package = Path(__file__).parent
    root = package / "shipped"
    return (root if root.is_dir() else package.parent).joinpath(*parts)


def fresh_path(stem: str, suffix: str = "") -> Path:
    """`out/<stem>-<n><suffix>`, numbered past every earlier one, and past those that running commands will write."""
    names = (path.name.removeprefix(f"{stem}-").removesuffix(suffix) for path in Path("out").glob(f"{stem}-*{suffix}"))
    last = max((int(name) for name in names if name.isdecimal()), default=0)
    return next(filter(_claim, (Path("out", f"{stem}-{number}{suffix}") for number in count(last + 1))))


def _claim(path: Path) -> bool:
    """Keep the name with a hidden file until this process ends, and then remove any folder that it left empty."""
    path = path.absolute()
    marker = path.with_name(f".{path.name}.claim")
    with suppress(OSError):
        path.parent.mkdir()
        atexit.register(_quietly, path.parent.rmdir)
    try:
        marker.touch(exist_ok=False)
    except OSError as error:
        return not isinstance(error, FileExistsError)  # Writing the results will report any other fault.
    atexit.register(_quietly, marker.unlink)
    if path.exists():
        return False
    atexit.register(_quietly, path.rmdir)
    return True


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


def read_bytes(path: StrPath, limit: int = MAX_DOCUMENT_BYTES) -> bytes:
    try:
        with Path(path).open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.\nCheck the path.") from None
    if len(content) > limit:
        raise InputError(f"{path} is over the limit of {limit // 2**20} MiB.\nCheck that it is the right file.")
    return content


def read_text(path: StrPath, limit: int = MAX_DOCUMENT_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.\nCheck that it is the right file, or save it as UTF-8.") from None


def read_json(path: StrPath, limit: int = MAX_DOCUMENT_BYTES) -> Any:
    try:
        return json.loads(read_text(path, limit))
    except json.JSONDecodeError as error:
        line = error.doc.split("\n")[error.lineno - 1].strip()[:80]
        raise InputError(f"{path} is not JSON: {error.msg}, at line {error.lineno}: {line!r}\nFix that line.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} nests too deeply or holds a huge number.\nCheck that it is the right file.") from None


def read_toml(path: StrPath) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML: {error}.\nFix that line.") from None


def validated(schema: type[ModelT], content: Any, source: StrPath, kind: str) -> ModelT:
    """`content` as `schema`, or an error that lists what is wrong with `source` as a `kind`."""
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        faults = [f"  {'.'.join(map(str, e['loc'])) or 'top level'}: {e['msg']}" for e in error.errors()[:6]]
        heading = f"{source} is not a valid {kind}:"
        raise InputError("\n".join([heading, *faults, "Fix those entries, or check the path."])) from None


def make_folder(path: Path) -> None:
    """Call it before long work, so that a place which cannot be written fails at once."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}.\nChoose another place.") from None


def write_atomically(path: StrPath, content: str | bytes) -> Path:
    """Write `path` whole or not at all, making its folder if need be."""
    path = Path(path)
    partial = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.\nChoose another place, or free some space.") from None
    return path


def write_document(path: StrPath, document: BaseModel) -> Path:
    return write_atomically(path, document.model_dump_json(indent=2) + "\n")
