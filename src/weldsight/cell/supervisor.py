"""Supervision of the worker processes: start, restart after an exit or a hang, and stop."""

import os
import time
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Self

from weldsight.cell.config.settings import CellSettings
from weldsight.cell.context import CellContext
from weldsight.cell.ipc.shared_state import MP_CONTEXT, SharedState
from weldsight.cell.scheduling import set_process_priority
from weldsight.cell.workers import EXIT_REPORTED_ERROR, Worker, run_worker, select_workers
from weldsight.errors import WeldsightError
from weldsight.sensor.rig import Rig

_POLL_TIMEOUT_S = 0.1
_MIN_RESTART_INTERVAL_S = 2.0
_HANG_TIMEOUT_S = 60.0  # Time without a health report before a worker is killed; empirical.
_STOP_TIMEOUT_S = 10.0  # Time for the workers to close their files before they are killed.

_MIN_BUFFER_BYTES_PER_PIXEL = 48  # Sixteen 8-bit RGB frames.
_INSPECTION_BUFFER_BYTES = 128 << 20
_UNUSED_BUFFER_BYTES = 1 << 10


class Supervisor:
    """A context manager that runs the cell's workers. Call `poll` in a loop while it is open.

    Args:
        settings: The cell's settings.
        rig: The tracking sensor's rig.
        workers: The workers to run, or None for those that `settings` enable.
    """

    def __init__(
        self, settings: CellSettings, rig: Rig, workers: list[Worker] | None = None
    ) -> None:
        self._workers = select_workers(settings) if workers is None else workers
        shared_state = _allocate_shared_state(settings, rig, self._workers)
        self.context = CellContext(settings, rig, shared_state)
        self.processes: dict[str, BaseProcess] = {}
        self.restart_count = 0
        self.is_real_time = True  # False once a worker's priority could not be set.
        self._prioritized_pids: dict[str, int] = {}
        self._start_times_s: dict[str, float] = {}

    def __enter__(self) -> Self:
        # NumPy reads this at import. Its threads would spin on cores that other workers need.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        for worker in self._workers:
            self._start_worker(worker)
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes.values():
            process.terminate()
        deadline_s = time.monotonic() + _STOP_TIMEOUT_S
        for process in self.processes.values():
            process.join(max(deadline_s - time.monotonic(), 0))
            process.kill()

    def poll(self) -> None:
        """Wait up to 0.1 s for a worker to exit, then check all workers.

        Raises:
            WeldsightError: If a worker exited during its first start.
        """
        sentinels = [process.sentinel for process in self.processes.values() if process.is_alive()]
        wait(sentinels, _POLL_TIMEOUT_S)
        for worker in self._workers:
            process = self.processes[worker.name]
            if process.is_alive():
                self._check_running_worker(worker, process)
            else:
                self._handle_worker_exit(worker, process)

    def _check_running_worker(self, worker: Worker, process: BaseProcess) -> None:
        reporter = self.context.shared_state.reporters[worker.name]
        if reporter.report_age_s > _HANG_TIMEOUT_S:
            process.kill()
        # Raise a priority only after startup: imports in real time would delay the other workers.
        elif worker.priority == "idle" or reporter.health.state in ("ok", "waiting"):
            self._apply_priority(worker, process)

    def _handle_worker_exit(self, worker: Worker, process: BaseProcess) -> None:
        reporter = self.context.shared_state.reporters[worker.name]
        health, exit_status = reporter.health, process.exitcode
        if health.state == "starting":
            if exit_status == EXIT_REPORTED_ERROR:
                raise WeldsightError(f"{worker.name}: {health.message}")
            raise WeldsightError(f"{worker.name}: exited with status {exit_status} during startup.")
        # Keep a fault that the worker itself reported, but not one inferred from its silence.
        if health.state != "fault" or reporter.report_age_s:
            reporter("fault", f"The process exited with status {exit_status}, and is restarting.")
        if time.monotonic() > self._start_times_s[worker.name] + _MIN_RESTART_INTERVAL_S:
            self.restart_count += 1
            self._start_worker(worker)

    def _apply_priority(self, worker: Worker, process: BaseProcess) -> None:
        """Set the worker's priority, once for each process."""
        if process.pid and self._prioritized_pids.get(worker.name) != process.pid:
            self._prioritized_pids[worker.name] = process.pid
            self.is_real_time &= set_process_priority(process.pid, worker.priority)

    def _start_worker(self, worker: Worker) -> None:
        process = MP_CONTEXT.Process(
            target=run_worker, args=(worker, self.context), name=worker.name
        )
        process.start()
        self.processes[worker.name] = process
        self._start_times_s[worker.name] = time.monotonic()


def _allocate_shared_state(settings: CellSettings, rig: Rig, workers: list[Worker]) -> SharedState:
    width_px, height_px = rig.require_camera().size_px
    frame_buffer_bytes = _MIN_BUFFER_BYTES_PER_PIXEL * width_px * height_px
    if settings.recording:
        _check_physical_memory(settings.recording.memory_mb)
        frame_buffer_bytes = max(frame_buffer_bytes, int(settings.recording.memory_mb * 1e6))
    inspection_bytes = _INSPECTION_BUFFER_BYTES if settings.inspection else _UNUSED_BUFFER_BYTES
    return SharedState(
        joint=settings.tracking.joint,
        running=settings.tracking.running,
        max_age_s=settings.tracking.max_age_ms / 1000,
        frame_buffer_bytes=frame_buffer_bytes,
        inspection_buffer_bytes=inspection_bytes,
        worker_names=[worker.name for worker in workers],
        job_number=settings.tracking.job,
        job_numbers=settings.jobs,
    )


def _check_physical_memory(memory_mb: float) -> None:
    physical_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e6
    if memory_mb > physical_mb:
        raise WeldsightError(
            f"recording.memory_mb: this machine has only {physical_mb:.0f} MB, "
            f"got {memory_mb:.0f}. Lower memory_mb, and before_s with it."
        )
