"""Bounded reads and validated documents. `outputs.py` does the writing."""

import io
import json
import pickle
import pickletools
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from robot_bridge.errors import InputError
from robot_bridge.types import StrPath

MAX_DOCUMENT_BYTES = 16 * 2**20
_TYPE_NAME = re.compile(r"(constrained-)?(str|int|float|bool)|(function-\w+|tuple|list|dict|literal)\[.*\]")


class Document(BaseModel):
    """Base of our own file schemas: immutable, finite, and strict about misspelt keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


ModelT = TypeVar("ModelT", bound=BaseModel)


def shipped(*parts: str) -> Path:
    """A file from `sim/`, `calibration/` or `udev/`, which a wheel holds inside the package."""
    package = Path(__file__).parent
    root = package / "shipped"
    return (root if root.is_dir() else package.parent).joinpath(*parts)


def read_bytes(path: StrPath, limit: int = MAX_DOCUMENT_BYTES) -> bytes:
    """A file of at most `limit` bytes. Raises InputError."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.\nCheck the path.") from None
    if len(content) > limit:
        raise InputError(f"{path} is over the limit of {limit // 2**20} MiB.\nCheck that it is the right file.")
    return content


def read_text(path: StrPath, limit: int = MAX_DOCUMENT_BYTES) -> str:
    """A UTF-8 file of at most `limit` bytes. Raises InputError."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.\nCheck that it is the right file, or save it as UTF-8.") from None


def read_json(path: StrPath, limit: int = MAX_DOCUMENT_BYTES) -> Any:
    """A JSON file of at most `limit` bytes. Raises InputError."""
    try:
        return json.loads(read_text(path, limit))
    except json.JSONDecodeError as error:
        line = error.doc.split("\n")[error.lineno - 1].strip()[:80]
        raise InputError(f"{path} is not JSON: {error.msg}, at line {error.lineno}: {line!r}\nFix that line.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} nests too deeply or holds a huge number.\nCheck that it is the right file.") from None


def read_toml(path: StrPath) -> dict[str, Any]:
    """A TOML file. Raises InputError."""
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML: {error}.\nFix that line.") from None


def unpickled(content: bytes, stand_ins: Mapping[str, type] | None = None) -> Any:
    """A pickle's plain data, read without running anything in it. Raises ValueError.

    `stand_ins` are classes of our own that take the place of those that it may name, such as `numpy.dtype`.
    """

    class PlainDataUnpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> type:
            if stand_in := (stand_ins or {}).get(f"{module}.{name}"):
                return stand_in
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and may hold only numbers")

    try:
        if any(
            code.name.endswith("PUT") and (slot or 0) > len(content) for code, slot, _ in pickletools.genops(content)
        ):
            raise pickle.UnpicklingError("it asks for far more memory than its size needs")
        return PlainDataUnpickler(io.BytesIO(content)).load()
    except Exception as error:  # pickle documents no closed set of errors.
        raise ValueError(error) from None


def validated(schema: type[ModelT], content: Any, source: StrPath, kind: str) -> ModelT:
    """`content` as `schema`, or an error that lists what is wrong with `source` as a `kind`."""
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        errors = error.errors()
        # A list whose only item is at fault is also called too short, which would mislead.
        with_faulty_items = {fault["loc"][:end] for fault in errors for end in range(len(fault["loc"]))}
        causes = [fault for fault in errors if fault["type"] != "too_short" or fault["loc"] not in with_faulty_items]
        faults = [f"  {_place(fault['loc'])}: {plain_message(fault['msg'])}" for fault in causes[:6]]
        heading = f"{source} is not a valid {kind}:"
        raise InputError("\n".join([heading, *faults, "Fix those entries, or check the path."])) from None


def plain_message(message: str) -> str:
    """One of pydantic's, without the prefix that it gives to ours."""
    return message.removeprefix("Value error, ")


def _place(location: tuple[int | str, ...]) -> str:
    """Pydantic's also names the member of a union that it tried, which is no key in the file."""
    keys = [str(key) for key in location if not _TYPE_NAME.fullmatch(str(key))]
    return ".".join(keys) or "top level"
