"""Writes every command's results: whole or not at all, and never over a file unless asked to."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeAlias
from uuid import uuid4

from pydantic import BaseModel

from robot_bridge.errors import InputError
from robot_bridge.types import StrPath

DEFAULT_FOLDER = Path("out")

Content: TypeAlias = str | bytes | BaseModel | None
"""Text, bytes, or a model that is written as JSON. None is a file that this set of results does not have."""


def require_free(paths: Iterable[StrPath], overwrite: bool = False) -> None:
    """Raise InputError unless results may go to `paths`. Call it before long work or motion, to fail at once."""
    wanted = [Path(path) for path in paths]
    for path in wanted:
        if os.path.lexists(path) and not path.is_symlink() and not path.is_file():
            raise InputError(f"{path} is a folder or a device, not a file.\nChoose another place.")
        nearest = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"cannot write {path}: {nearest} is no folder that can be written.\nChoose another place.")
    if not overwrite and (taken := [str(path) for path in wanted if os.path.lexists(path)]):
        exist, them = ("exists", "it") if len(taken) == 1 else ("exist", "them")
        raise InputError(
            f"{', '.join(taken)} already {exist}.\nChoose another place, or add `overwrite=True` to replace {them}."
        )


def write_results(files: Mapping[Path, Content], overwrite: bool = False) -> list[Path]:
    """Write a set of files, so that either all of them change or none does. Returns those that were written.

    A path whose content is None is removed, so that no file of an earlier set stands beside the new one.
    """
    require_free(files, overwrite)
    with ExitStack() as cleanup:
        drafts = {}
        for path, content in files.items():
            if content is not None:
                drafts[path] = _hidden_beside(path)
                cleanup.callback(_quietly, drafts[path].unlink)
                with _writing(path):
                    _write(drafts[path], content)
        require_free(files, overwrite)  # Writing takes long enough for another command to get there first.
        earlier = _swap_in(files, drafts)
    for path in earlier:
        _quietly(path.unlink)
    return list(drafts)


def write_result(path: StrPath, content: str | bytes | BaseModel, overwrite: bool = False) -> Path:
    """`write_results` for one file."""
    return write_results({Path(path): content}, overwrite)[0]


@contextmanager
def results_folder(out: StrPath | None, stem: str, names: Iterable[str], overwrite: bool = False) -> Iterator[Path]:
    """The folder for a command's results: `out`, or else a new `out/<stem>-<n>`, which goes again if it stays empty.

    `names` are all the files that the command could write there. They are checked at once.
    """
    if out is not None:
        require_free([Path(out, name) for name in names], overwrite)
        yield Path(out)
        return
    with _numbered(stem, "", Path.mkdir, Path.rmdir) as folder:
        yield folder


@contextmanager
def results_file(out: StrPath | None, stem: str, suffix: str, overwrite: bool = False) -> Iterator[Path]:
    """Likewise for one file: `out`, or else a new `out/<stem>-<n><suffix>`.

    An empty file holds the new name meanwhile, so write to the path with `overwrite=True`.
    """
    if out is not None:
        require_free([out], overwrite)
        yield Path(out)
        return
    with _numbered(stem, suffix, partial(Path.touch, exist_ok=False), _remove_if_empty) as path:
        yield path


@contextmanager
def _numbered(
    stem: str, suffix: str, create: Callable[[Path], None], remove_if_empty: Callable[[Path], None]
) -> Iterator[Path]:
    """Creating a path fails if it exists, so commands that start together get different numbers."""
    names = (path.name.removeprefix(f"{stem}-").removesuffix(suffix) for path in DEFAULT_FOLDER.glob(f"{stem}-*"))
    last = max((int(name) for name in names if name.isdecimal()), default=0)
    had_folder = DEFAULT_FOLDER.exists()
    for number in count(last + 1):
        path = DEFAULT_FOLDER / f"{stem}-{number}{suffix}"
        with _writing(path):
            DEFAULT_FOLDER.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                create(path)
                break
    absolute = path.absolute()  # The caller's code may change the working folder.
    try:
        yield path
    finally:
        _quietly(partial(remove_if_empty, absolute))
        if not had_folder:
            _quietly(absolute.parent.rmdir)


def _swap_in(paths: Iterable[Path], drafts: Mapping[Path, Path]) -> list[Path]:
    """Put the drafts in place, or on any failure put everything back. Returns the earlier files, now hidden."""
    earlier = []
    with ExitStack() as undo:
        for path in paths:
            with _writing(path):
                if os.path.lexists(path):
                    earlier.append(path.replace(_hidden_beside(path)))
                    undo.callback(earlier[-1].replace, path)
                if path in drafts:
                    drafts[path].replace(path)
                    undo.callback(path.unlink)
        undo.pop_all()
    return earlier


def _write(path: Path, content: str | bytes | BaseModel) -> None:
    if isinstance(content, BaseModel):
        content = content.model_dump_json(indent=2) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.\nChoose another place, or free some space.") from None


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{uuid4().hex}.partial")


def _remove_if_empty(path: Path) -> None:
    if not path.stat().st_size:
        path.unlink()


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()
