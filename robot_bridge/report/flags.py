"""Puts the library's messages into the command line's words: `allow_table=True` becomes --allow-table."""

import re

FLAGS: dict[str, str] = {}
"""By argument. The command line fills it as it starts, so a report that is made from Python keeps Python's names."""

# A command on a line of its own is matched whole, so that backquotes in a user's file name stay as they are.
_ARGUMENT = re.compile(r"^  robot-bridge .*|`(\w+)(?:=([^`\n]+))?`", re.MULTILINE)


def with_flags(message: str) -> str:
    """`message`, with each argument that it names in backquotes written as the flag that sets it."""
    return _ARGUMENT.sub(_as_flag, message)


def _as_flag(match: re.Match[str]) -> str:
    name, value = match.groups()
    if name not in FLAGS:
        return match[0]
    if value in (None, "True"):
        return FLAGS[name]
    if value == "False":
        return FLAGS[name].replace("--", "--no-", 1)
    unquoted = value.strip("\"'")
    return f"{FLAGS[name]} {unquoted}"
