"""The main loop of `weldsight run`: supervise the workers, report their health and summarize."""

import math
import re
import time
from collections.abc import Callable
from threading import Event
from typing import NamedTuple

from weldsight.cell.config.loader import CellConfig
from weldsight.cell.ipc.messages import WorkerHealth
from weldsight.cell.metrics import CumulativeMetrics, TrackingMetrics
from weldsight.cell.supervisor import Supervisor


class RunSummary(NamedTuple):
    """The statistics and final worker health of one run."""

    metrics: TrackingMetrics
    defect_count: int
    restart_count: int
    is_real_time: bool  # Whether every worker's priority could be set.
    worker_health: dict[str, WorkerHealth]


def run_cell(
    config: CellConfig,
    stop_event: Event,
    on_health_change: Callable[[str, WorkerHealth], None],
    duration_s: float | None = None,
) -> RunSummary:
    """Run the cell until `stop_event` is set or `duration_s` has elapsed.

    Args:
        config: The validated settings and rig.
        stop_event: Ends the run when set.
        on_health_change: Called with a worker's name and health when its state or message changes.
        duration_s: The run time from when the tracker is ready, or None for no limit.
    """
    metrics = CumulativeMetrics()
    read_position, deadline_s = 0, math.inf
    reported_statuses: dict[str, tuple[str, str]] = {}
    with Supervisor(config.settings, config.rig) as supervisor:
        shared_state = supervisor.context.shared_state
        while True:
            supervisor.poll()
            measurements, read_position = shared_state.measurements.read_since(read_position)
            metrics.add_measurements(measurements)
            worker_health = shared_state.worker_health
            for name, health in worker_health.items():
                # Digits are ignored, so that a counter in a message is not reported as a change.
                status = health.state, re.sub(r"\d+", "", health.message)
                if reported_statuses.get(name) != status:
                    reported_statuses[name] = status
                    on_health_change(name, health)
            if duration_s is not None and worker_health["tracker"].state != "starting":
                deadline_s = min(deadline_s, time.monotonic() + duration_s)
            if stop_event.is_set() or time.monotonic() >= deadline_s:
                break
    # Read after shutdown, at which the inspector publishes pending defects and the recorder closes.
    return RunSummary(
        metrics=metrics.compute_metrics(),
        defect_count=shared_state.defects.count,
        restart_count=supervisor.restart_count,
        is_real_time=supervisor.is_real_time,
        worker_health=shared_state.worker_health,
    )
