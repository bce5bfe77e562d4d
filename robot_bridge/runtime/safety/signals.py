"""The process's signal handlers and interpreter settings, which all of its armed robots share."""

import _thread
import ctypes
import gc
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeAlias

SWITCH_INTERVAL = 0.0002  # By default, a busy thread such as the recorder keeps a waking tick waiting for 5 ms.
MOST_YOUNG_OBJECTS = 10_000  # That one collection of garbage looks through, which takes about 1 ms.
SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")
CONSOLE_CLOSES = {2: "the console's closing", 5: "logging off", 6: "shutting down"}  # Windows' control events
CLOSING_TIME = 4.5  # s. Windows ends the process after 5.

Receiver: TypeAlias = Callable[[str], BaseException | None]
"""Is told a signal's name. Returns what to raise in the main thread, if anything."""


class _Process:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.armed_robots = 0
        self.usual_interval, self.usual_threshold = sys.getswitchinterval(), gc.get_threshold()[0]
        self.receivers: list[Receiver] = []
        self.usual_handlers: dict[int, Any] = {}
        self.console_handler: object = None


_process = _Process()


def begin_real_time() -> None:
    """Keep the interpreter from delaying a tick, until as many calls of `end_real_time`."""
    with _process.lock:
        if not _process.armed_robots:
            _process.usual_interval, _process.usual_threshold = sys.getswitchinterval(), gc.get_threshold()[0]
            sys.setswitchinterval(SWITCH_INTERVAL)
        gc.freeze()  # A full collection of everything imported takes longer than a tick.
        gc.set_threshold(min(_process.usual_threshold, MOST_YOUNG_OBJECTS))
        _process.armed_robots += 1


def end_real_time() -> None:
    """Undo one `begin_real_time`."""
    with _process.lock:
        _process.armed_robots -= 1
        if not _process.armed_robots:
            sys.setswitchinterval(_process.usual_interval)
            gc.set_threshold(_process.usual_threshold)
            gc.unfreeze()


def receive_signals(receiver: Receiver) -> bool:
    """Hand signals to `receiver` instead of acting on them. Returns False off the main thread, which alone may."""
    if threading.current_thread() is not threading.main_thread():
        return False
    _process.receivers.append(receiver)
    if not _process.usual_handlers:
        for number in (getattr(signal, name) for name in SIGNALS if hasattr(signal, name)):
            under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                _process.usual_handlers[number] = signal.signal(number, _dispatch)
        _hear_the_console_close()
    return True


def stop_receiving(receiver: Receiver) -> None:
    """Undo `receive_signals`. The last receiver to go puts the usual handlers back."""
    _process.receivers.remove(receiver)
    while _process.usual_handlers and not _process.receivers:
        number, handler = _process.usual_handlers.popitem()
        signal.signal(number, signal.SIG_DFL if handler is None else handler)


def own_handler(number: int = signal.SIGINT) -> Callable[[int, FrameType | None], object] | None:
    """The function that the program had set for this signal before any robot was armed, if it had one."""
    handler = _process.usual_handlers.get(number)
    return handler if callable(handler) and handler is not signal.default_int_handler else None


def interrupt_main_thread() -> None:
    """As Ctrl-C would."""
    if sys.platform != "win32":  # Unlike interrupt_main, this also ends a sleep.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()


def on_console_event(event: int) -> bool:
    """Windows calls this on a thread of its own, and ends the process when it returns. So it waits for the stop."""
    if event not in CONSOLE_CLOSES or not _process.receivers:
        return False
    for receiver in tuple(_process.receivers):
        receiver(CONSOLE_CLOSES[event])
    deadline = time.monotonic() + CLOSING_TIME
    while _process.receivers and time.monotonic() < deadline:
        time.sleep(0.05)
    return True


def _hear_the_console_close() -> None:
    if sys.platform == "win32":
        kernel = ctypes.windll.kernel32
        if _process.console_handler is None:  # It must outlive this call.
            _process.console_handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(on_console_event)
        kernel.SetConsoleCtrlHandler(_process.console_handler, False)
        kernel.SetConsoleCtrlHandler(_process.console_handler, True)  # The newest is called first.


def _dispatch(number: int, frame: FrameType | None) -> None:
    errors = [receiver(signal.Signals(number).name) for receiver in tuple(_process.receivers)]
    if error := next((error for error in errors if error and type(error) is not KeyboardInterrupt), None):
        raise error
    if any(errors):  # The robots are safe, so the signal is the program's own again.
        (own_handler(number) or signal.default_int_handler)(number, frame)
