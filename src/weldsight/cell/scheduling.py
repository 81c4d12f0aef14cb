"""CPU scheduling priorities of the worker processes. They apply only on Linux."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal

Priority = Literal["tracking", "deadline", "capture", "high", "normal", "idle"]

# SCHED_FIFO priorities. Only work that a clock bounds gets one, because it starves all lower ones.
# The tracker is highest, so it keeps one core and its caches, and the others share the next core.
_REAL_TIME_PRIORITIES = {"tracking": 30, "deadline": 20, "capture": 10}
_HIGH_PRIORITY_NICENESS = -10

_SLEEP_TO_WORK_RATIO = 0.08  # Keeps the duty cycle at 93%, below Linux's throttling limit of 95%.
_MAX_IDLE_CREDIT_S = 0.02  # Idle time that can offset later work; empirical.
_MAX_SLEEP_S = 0.002  # Bounds the latency that one sleep adds.


class DutyCycleLimiter:
    """Schedules short sleeps in a busy loop, to avoid real-time throttling.

    Linux suspends real-time tasks for 50 ms once they have used 95% of a second.
    """

    def __init__(self, now_s: float) -> None:
        self._sleep_debt_s = 0.0
        self._previous_end_s = now_s

    def compute_sleep_s(self, start_s: float, end_s: float) -> float:
        """Return the time to sleep after work from `start_s` to `end_s`; 0 if the loop idles."""
        idle_s = start_s - self._previous_end_s
        debt_s = max(self._sleep_debt_s - idle_s, -_MAX_IDLE_CREDIT_S)
        self._sleep_debt_s = min(debt_s + _SLEEP_TO_WORK_RATIO * (end_s - start_s), _MAX_SLEEP_S)
        self._previous_end_s = end_s
        return max(self._sleep_debt_s, 0.0)


def set_process_priority(process_id: int, priority: Priority) -> bool:
    """Set the priority of all threads of a process.

    Returns False if that is not possible: a raised priority requires Linux and CAP_SYS_NICE.
    """
    if priority == "normal":
        return True
    if sys.platform != "linux":
        return False
    try:
        with suppress(FileNotFoundError, ProcessLookupError):  # The process has just exited.
            for task_path in Path(f"/proc/{process_id}/task").iterdir():
                _set_thread_priority(int(task_path.name), priority)
    except PermissionError:
        return False
    return True


def _set_thread_priority(thread_id: int, priority: Priority) -> None:
    if priority == "idle":
        os.sched_setscheduler(thread_id, os.SCHED_IDLE, os.sched_param(0))
    elif priority in _REAL_TIME_PRIORITIES and (os.process_cpu_count() or 1) > 1:
        parameters = os.sched_param(_REAL_TIME_PRIORITIES[priority])
        os.sched_setscheduler(thread_id, os.SCHED_FIFO, parameters)
    else:
        os.setpriority(os.PRIO_PROCESS, thread_id, _HIGH_PRIORITY_NICENESS)
