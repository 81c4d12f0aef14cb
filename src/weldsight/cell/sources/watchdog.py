"""A watchdog for frame sources. Only a process exit can end a driver call that never returns."""

import os
import threading
import time
from collections.abc import Callable
from typing import Self

_POLL_INTERVAL_S = 0.25


class SourceWatchdog:
    """A context manager whose thread monitors the time since the last frame.

    Args:
        report_fault: Receives a message for the operator.
        fault_timeout_s: After this time, a fault is reported if there has been any frame.
        exit_timeout_s: After this time, the process exits with status 1.
    """

    def __init__(
        self, report_fault: Callable[[str], None], fault_timeout_s: float, exit_timeout_s: float
    ) -> None:
        self._report_fault = report_fault
        self._fault_timeout_s = fault_timeout_s
        self._exit_timeout_s = exit_timeout_s
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._monitor_timeouts, daemon=True)
        self._last_frame_s = time.monotonic()
        self._is_streaming = False

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()

    def record_frame(self) -> None:
        """Restart both timeouts."""
        self._last_frame_s = time.monotonic()
        self._is_streaming = True

    def _monitor_timeouts(self) -> None:
        while not self._stop_event.wait(_POLL_INTERVAL_S):
            idle_s = time.monotonic() - self._last_frame_s
            if idle_s > self._exit_timeout_s:
                self._report_fault(f"The source has hung for {idle_s:.0f} s, and is restarted.")
                os._exit(1)
            if idle_s > self._fault_timeout_s and self._is_streaming:
                self._report_fault(f"No frame for {idle_s:.0f} s. Check the camera's cable.")
