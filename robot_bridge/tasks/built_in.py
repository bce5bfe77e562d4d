"""The tasks that go by a name."""

from robot_bridge.errors import InputError
from robot_bridge.tasks.lift import Lift
from robot_bridge.tasks.reach import Reach
from robot_bridge.tasks.task import Task
from robot_bridge.tasks.walk import Walk

TASKS: dict[str, Task] = {task.name: task for task in (Walk(), Reach(), Lift())}


def find_task(task: str | Task) -> Task:
    """The task of this name, in any letter case, or the task itself. Raises InputError."""
    if isinstance(task, Task):
        return task
    if not isinstance(task, str) or task.strip().casefold() not in TASKS:
        raise InputError(
            f"unknown task {task!r}.\nUse one of {', '.join(TASKS)}, or from Python an instance of `Task`."
        )
    return TASKS[task.strip().casefold()]
