"""MuJoCo in Python times every stage of every step. That is a quarter of an arm's step, and nothing here reads it."""

from functools import cache
from typing import Any

import mujoco
from numba import cfunc, float64


def _no_time() -> float:
    return 0.0


def stop_profiler() -> None:
    """Give MuJoCo a clock that stands still, for the whole process, unless the program has set a clock of its own.

    `mujoco.set_mjcb_time(None)` brings the usual one back. A batch accepts only compiled callbacks.
    """
    if mujoco.get_mjcb_time() is None:
        mujoco.set_mjcb_time(_stopped_clock().ctypes)


@cache
def _stopped_clock() -> Any:
    """The cache also keeps the compiled code alive."""
    return cfunc(float64(), cache=True)(_no_time)
