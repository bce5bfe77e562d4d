"""A thread on which a network runs, so that the control loop does not wait for it."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent import futures
from queue import SimpleQueue
from typing import Any, TypeVar

REMEMBERED_JOBS = 8
CLOSE_TIMEOUT = 2.0  # s

Result = TypeVar("Result")


class Worker:
    """Does jobs in order, and times them. Unlike an executor's, its thread cannot keep the program from ending.

    Args:
        seconds: How long a job is expected to take, until some have been timed.
    """

    def __init__(self, seconds: float = 0.0) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], futures.Future[Any]] | None] = SimpleQueue()
        self._times = deque([seconds], REMEMBERED_JOBS)
        self._started: float | None = None
        self._thread = threading.Thread(target=self._work, name="robot-bridge network", daemon=True)
        self._thread.start()

    @property
    def seconds(self) -> float:
        """The longest that a recent job took."""
        return max(self._times.copy())

    @property
    def busy_for(self) -> float:
        """Seconds that the present job has taken so far, or 0 if there is none."""
        started = self._started
        return 0.0 if started is None else time.perf_counter() - started

    def submit(self, job: Callable[[], Result], wait: float = 0.0) -> futures.Future[Result]:
        """Queue `job`, and give it `wait` seconds to finish."""
        future: futures.Future[Result] = futures.Future()
        self._jobs.put((job, future))
        futures.wait([future], wait)
        return future

    def close(self) -> None:
        """End the thread, once its jobs are done or have had their time."""
        self._jobs.put(None)
        self._thread.join(CLOSE_TIMEOUT)

    def _work(self) -> None:
        for job, future in iter(self._jobs.get, None):
            self._started = started = time.perf_counter()
            try:
                result = job()
                self._times.append(time.perf_counter() - started)
                future.set_result(result)
            except BaseException as error:  # The loop raises it, and stops the robot.
                future.set_exception(error)
            self._started = None
