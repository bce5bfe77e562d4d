"""Shell commands for messages, which work when pasted."""

import re
import shlex
import sys


def shell_command(name: str, *arguments: object, port: str | None = None, robot: str | None = None) -> str:
    """One of our commands as a user would type it, such as `robot-bridge release --port /dev/ttyACM1`.

    Args:
        name: The command.
        arguments: Its other flags and their values.
        port: The port in use. Without it, the command could reach another arm.
        robot: The robot's name or TOML file, if the command needs it.
    """
    words = ["robot-bridge", name, *map(str, arguments)]
    if port:
        words += ["--port", port]
    if robot:
        words += ["--robot", robot]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(word)
    return word if re.fullmatch(r"[\w.:/\\-]+", word) else f'"{word}"'  # cmd.exe knows no single quotes.
