"""Write docs/python-reference.md from the docstrings of everything that `import robot_bridge` gives.

Run it after changing one of those docstrings or signatures. tests/test_manual.py fails until you have.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import robot_bridge

PAGE = Path(__file__).parents[1] / "docs" / "python-reference.md"
INTRODUCTION = """\
# Python reference

Look up here any name that `import robot_bridge` gives. [Python](python.md) shows how to start, and the
[glossary](glossary.md#simulating-it) explains short names such as `plants`, `worlds` and `law`.

`python tools/write_python_reference.py` makes this page from the docstrings, so make any change there."""
LINE_LENGTH = 120
SECTION_TITLE = re.compile(r"^(Args|Attributes|Returns|Yields|Raises):\n", re.M)
# Users call or override these classes' methods. Those of the other classes are internal, and may change.
WITH_PUBLIC_METHODS = {"Listener", "OpenRobot", "Profile", "Task"}


def reference() -> str:
    """The whole page."""
    groups: dict[str, list[str]] = {"Functions": [], "Classes": [], "Results": [], "Errors": []}
    for name in robot_bridge.__all__:
        if name != "__version__":
            groups[group_of(name)].append(name)
    paragraphs = [INTRODUCTION]
    for title, names in groups.items():
        paragraphs += [f"## {title}", wrapped(", ".join(f"[`{name}`](#{name.lower()})" for name in names))]
        for name in names:
            paragraphs += [f"### `{name}`", *describe(name)]
    return "\n\n".join(paragraphs) + "\n"


def group_of(name: str) -> str:
    public = getattr(robot_bridge, name)
    if not inspect.isclass(public):
        return "Functions"
    if issubclass(public, BaseException):
        return "Errors"
    return "Results" if name.endswith("Result") else "Classes"


def describe(name: str) -> Iterator[str]:
    """The paragraphs under one name's heading."""
    public = getattr(robot_bridge, name)
    docstring = inspect.getdoc(public) or ""
    if not inspect.isclass(public):
        yield f"```text\n{wrapped(name + parameters_of(public), indent='    ')}\n```"
    yield from as_markdown(docstring)
    if inspect.isclass(public) and issubclass(public, BaseModel):
        yield from describe_fields(public, docstring)
    if name in WITH_PUBLIC_METHODS:
        yield from ["Methods and properties:", "\n".join(describe_methods(public))]


def parameters_of(function: Callable[..., Any]) -> str:
    """Without types, whose printed form is long and differs between versions of Python."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    text = re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(parameters)))
    return re.sub(r"\w+Path\(('[^']*')\)", r"\1", text)


def as_markdown(docstring: str) -> Iterator[str]:
    """A docstring's text as it is, and each section such as `Args:` as a list."""
    text, *sections = SECTION_TITLE.split(docstring)
    yield text.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries, _, afterword = body.partition("\n\n")
        yield "Arguments:" if title == "Args" else f"{title}:"
        if title in ("Returns", "Yields"):
            yield wrapped(entries)
        else:
            named = (entry.partition(":") for entry in re.split(r"\n(?=\S)", textwrap.dedent(entries).strip()))
            yield "\n".join(list_item(name, meaning) for name, _, meaning in named)
        if afterword.strip():
            yield afterword.strip()


def describe_fields(model: type[BaseModel], docstring: str) -> Iterator[str]:
    """The fields that the docstring does not already list."""
    fields = {name: field for name, field in model.model_fields.items() if f"\n    {name}:" not in docstring}
    described = [list_item(name, field.description) for name, field in fields.items() if field.description]
    others = [f"`{name}`" for name, field in fields.items() if not field.description]
    if described:
        yield from ["Fields:", "\n".join(described)]
    if others:
        is_all = len(others) == len(model.model_fields)
        yield wrapped(f"{'Fields' if is_all else 'Other fields'}: {', '.join(others)}.")


def describe_methods(cls: type) -> Iterator[str]:
    for name, member in inspect.getmembers(cls):
        is_ours = not name.startswith("_") and not hasattr(BaseModel, name)
        if is_ours and (inspect.isfunction(member) or isinstance(member, property)):
            call = name + parameters_of(member) if inspect.isfunction(member) else name
            yield list_item(call, SECTION_TITLE.split(inspect.getdoc(member) or "")[0])


def list_item(name: str, meaning: str) -> str:
    return wrapped(f"- `{name}`: {meaning}" if meaning.strip() else f"- `{name}`", indent="  ")


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        " ".join(text.split()), LINE_LENGTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
