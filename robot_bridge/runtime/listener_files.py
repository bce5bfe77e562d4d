"""A user's Python file that defines a listener. It is code, so it runs only when the user names it."""

from robot_bridge.errors import InputError
from robot_bridge.policy.term_files import run_user_file
from robot_bridge.runtime.listener import Listener
from robot_bridge.types import StrPath


def load_listener(path: StrPath) -> Listener:
    """Run the file, and return its `LISTENER`."""
    listener = run_user_file(path, "Give `listener` a .py file that defines LISTENER.").get("LISTENER")
    if not isinstance(listener, Listener):
        raise InputError(
            f"{path} defines no LISTENER that is an instance of robot_bridge.Listener.\n"
            "End it with a line such as LISTENER = Eyes()."
        )
    return listener
