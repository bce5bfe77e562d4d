import os
from pathlib import Path

import pytest

from robot_bridge.errors import InputError
from robot_bridge.outputs import results_file, results_folder, write_results


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}


def test_nothing_is_replaced_or_removed_without_overwrite():
    write_results({Path("a"): "old a", Path("b"): "old b"})
    for files in ({Path("new"): "x", Path("a"): "x"}, {Path("new"): "x", Path("b"): None}):
        with pytest.raises(InputError, match="overwrite"):
            write_results(files)
    assert contents() == {"a": "old a", "b": "old b"}
    write_results({Path("a"): "new a", Path("b"): None}, overwrite=True)
    assert contents() == {"a": "new a"}


@pytest.mark.parametrize(("call", "fails_at"), [("fsync", 2), ("replace", 2), ("replace", 3), ("replace", 4)])
@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_set_that_fails_half_way_leaves_the_earlier_one(monkeypatch, call, fails_at, error):
    write_results({Path("a"): "old a", Path("b"): "old b"})
    usual, calls = getattr(os, call), []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == fails_at:
            raise error
        return usual(*arguments)

    monkeypatch.setattr(os, call, failing)
    with pytest.raises((InputError, KeyboardInterrupt)):
        write_results({Path("a"): "new a", Path("b"): "new b", Path("c"): "new c"}, overwrite=True)
    assert contents() == {"a": "old a", "b": "old b"}


def test_commands_that_start_together_get_different_names_and_leave_nothing_empty():
    with results_folder(None, "fit", ()) as first, results_folder(None, "fit", ()) as second:
        with results_file(None, "run", ".mcap") as one, results_file(None, "run", ".mcap") as other:
            assert len({first, second, one, other}) == 4
        write_results({second / "kept": "x"})
    assert sorted(map(str, Path().rglob("*"))) == ["out", "out/fit-2", "out/fit-2/kept"]


def test_a_place_that_cannot_hold_a_file_is_refused_at_once():
    Path("file").touch()
    for out, name in (("file", "a"), (".", ".."), ("/dev", "null")):
        with pytest.raises(InputError, match="Choose another place"), results_folder(out, "x", [name], overwrite=True):
            pass
