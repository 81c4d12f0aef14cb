"""The cell's worker processes. Each has its own interpreter, so none waits for another's GIL."""

import gc
import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Callable
from typing import NamedTuple

from weldsight.cell.config.settings import CellSettings
from weldsight.cell.context import CellContext
from weldsight.cell.ipc.shared_state import HealthReporter
from weldsight.cell.scheduling import Priority
from weldsight.errors import WeldsightError

EXIT_REPORTED_ERROR = 3  # Exit status of a worker whose health report contains its error.

EntryPoint = Callable[[CellContext, HealthReporter], None]


class Worker(NamedTuple):
    """The specification of one worker process.

    `entry_point` is "module:function", relative to `weldsight.cell`. The function is an
    `EntryPoint` that runs until SIGTERM raises `SystemExit` in it.
    """

    name: str
    entry_point: str
    priority: Priority = "normal"


def select_workers(settings: CellSettings) -> list[Worker]:
    """Return the workers that `settings` enable, in start order."""
    camera_priority: Priority = "capture" if settings.camera.path is None else "normal"
    workers = [
        Worker("tracker", "tracking.worker:run_tracker", "tracking"),
        Worker("camera", "sources.worker:run_tracking_camera", camera_priority),
    ]
    if settings.modbus:
        workers.append(Worker("modbus", "modbus.server:run_modbus_server", "high"))
    if settings.rsi:
        workers.append(Worker("rsi", "rsi.worker:run_rsi_link", "deadline"))
    if settings.console:
        workers.append(Worker("console", "console.server:run_console"))
    if settings.recording:
        workers.append(Worker("recorder", "recording.recorder:run_recorder"))
    if settings.inspection:
        workers.append(Worker("inspector", "inspection.worker:run_inspector", "idle"))
        workers.append(Worker("inspection camera", "sources.worker:run_inspection_camera", "idle"))
    if settings.camera.source == "simulator":
        workers.append(Worker("simulated robot", "simulator.robot:run_simulated_robot", "deadline"))
    return workers


def run_worker(worker: Worker, context: CellContext) -> None:
    """Set up the current process as `worker`, and run its entry point."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, the supervisor stops the workers.
    threading.Thread(target=_exit_with_supervisor, daemon=True).start()
    reporter = context.shared_state.reporters[worker.name]
    signal.signal(signal.SIGTERM, lambda *_: _handle_sigterm(reporter))
    threading.current_thread().name = worker.name  # The name that `top` shows.
    try:
        _import_entry_point(worker.entry_point)(context, reporter)
    except (WeldsightError, OSError) as error:
        reporter("starting" if reporter.health.state == "starting" else "fault", str(error))
        sys.exit(EXIT_REPORTED_ERROR)


def _import_entry_point(name: str) -> EntryPoint:
    # Imports create many objects and no garbage, so exclude them from all collections.
    gc.disable()
    entry_point: EntryPoint = pkgutil.resolve_name(f"weldsight.cell.{name}")
    gc.freeze()
    gc.enable()
    return entry_point


def _handle_sigterm(reporter: HealthReporter) -> None:
    if reporter.health.state == "starting":
        # Nothing needs closing yet, and a library may mishandle SystemExit during its import.
        os._exit(0)
    sys.exit()


def _exit_with_supervisor() -> None:
    """Block until the supervisor process ends, then exit."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os._exit(1)
