"""Log files that may be gzipped."""

import gzip
import io
import zlib
from pathlib import Path

from robot_bridge.errors import InputError

_SUFFIXES = (".gz", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".mcap", ".parquet", ".pkl")


def is_gzipped(path: Path) -> bool:
    """Whether the file is compressed with gzip."""
    return path.suffix.casefold() == ".gz"


def kind_suffix(path: Path) -> str:
    """The suffix that says what a file holds: `.csv` for `A.CSV.gz`."""
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.casefold()


def log_name(path: Path) -> str:
    """A folder's name, or a file's without its suffixes. Dots inside a name, as in `kp_0.5.json`, stay."""
    if path.is_dir():
        return path.resolve().name
    while path.suffix.casefold() in _SUFFIXES:
        path = path.with_suffix("")
    return path.name


def unpack(path: Path, limit: int) -> bytes:
    """The file's content, which may be at most `limit` bytes once unpacked."""
    content = io.BytesIO()
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            while content.tell() <= limit and content.write(file.read(2**20)):
                pass
    except EOFError:
        raise InputError(f"{path} is cut off.\nCopy it again.") from None
    except (OSError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {reason}.\nCheck the path, or copy the file again.") from None
    if content.tell() > limit:
        raise InputError(f"{path} holds over the limit of {limit // 2**20} MiB.\nSplit it into shorter logs.")
    if not content.tell():
        raise InputError(f"{path} is empty.\nRecord or copy it again.")
    return content.getvalue()
