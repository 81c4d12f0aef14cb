"""The `weldsight run` command."""

import signal
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from weldsight.cli import options
from weldsight.cli.output import (
    CommandResult,
    format_count,
    format_status_counts,
    print_stderr,
    report_result,
)

if TYPE_CHECKING:
    from weldsight.cell.ipc.messages import WorkerHealth
    from weldsight.cell.runner import RunSummary

_Port = Annotated[
    int | None,
    typer.Option(min=0, max=65535, help="Overrides the settings file; 0 selects a free port."),
]


def run_live_cell(
    config_path: Annotated[
        Path | None,
        typer.Argument(
            metavar="CELL.TOML", help="The cell's settings.", dir_okay=False, readable=False
        ),
    ] = None,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Run a simulated cell, with no hardware or file.")
    ] = False,
    check: Annotated[bool, typer.Option("--check", help="Only validate the file.")] = False,
    example: Annotated[
        bool, typer.Option("--example", help="Only write a commented example to the file.")
    ] = False,
    modbus_port: _Port = None,
    http_port: _Port = None,
    duration: Annotated[
        float | None, typer.Option(min=0, metavar="S", help="Stop this long after it is ready.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Run the live cell: camera input, corrections for the robot, and the operator's console."""
    if example and (check or simulate or not config_path):
        raise typer.BadParameter(
            "takes only a file name, such as cell.toml", param_hint="--example"
        )
    if simulate == (config_path is not None):
        raise typer.BadParameter("give either a settings file, such as cell.toml, or --simulate")
    from weldsight.cell.config.loader import (
        build_simulated_config,
        load_cell_config,
        write_example_config,
    )
    from weldsight.cell.runner import run_cell

    with report_result(as_json) as result:
        if config_path and example:
            write_example_config(config_path)
            result.summary = "Edit it, then validate it with --check."
            result.files = [config_path]
            return
        ports = {"modbus": modbus_port, "console": http_port}
        config = (
            load_cell_config(config_path, ports) if config_path else build_simulated_config(ports)
        )
        if check:
            result.summary = f"{config_path or 'The simulated cell'} has no errors."
            return
        stop_event = threading.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: stop_event.set())
        _summarize_run(result, run_cell(config, stop_event, _print_health, duration))


def _print_health(worker_name: str, health: WorkerHealth) -> None:
    """Log a worker's change of state. Only the tracker starts slowly enough to announce it."""
    if health.state == "starting" and worker_name != "tracker":
        return
    subject = worker_name
    if url := health.metrics.get("url"):
        subject += f" at {url}"
    elif port := health.metrics.get("port"):
        subject += f" at port {port}"
    line = f"{time.strftime('%H:%M:%S')} {subject}: {health.state}."
    print_stderr(f"{line} {health.message}" if health.message else line)


def _summarize_run(result: CommandResult, summary: RunSummary) -> None:
    metrics = summary.metrics
    result.data = metrics._asdict() | {
        "defects": summary.defect_count,
        "restarts": summary.restart_count,
        "real_time": summary.is_real_time,
        "parts": {
            name: {"state": health.state, "message": health.message, "facts": health.metrics}
            for name, health in summary.worker_health.items()
        },
    }
    lines = [format_count(metrics.frames, "frame")]
    if metrics.frames_per_s:
        lines[0] += (
            f" at {metrics.frames_per_s:.0f} per second: "
            f"{format_status_counts(metrics.statuses)}; {metrics.dropped} dropped"
        )
    if metrics.latency_p99_ms:
        lines.append(
            f"Latency from frame to measurement: {metrics.latency_median_ms:.1f} ms, "
            f"and {metrics.latency_p99_ms:.1f} ms at the 99th percentile"
        )
    if "inspector" in summary.worker_health:
        lines.append(f"Findings behind the torch: {summary.defect_count}")
    if not summary.is_real_time:
        lines.append("It ran without real-time priority, which needs Linux and CAP_SYS_NICE")
    result.summary = ".\n".join(lines) + "."
    faults = [
        f"{name}: {health.message}"
        for name, health in summary.worker_health.items()
        if health.state == "fault"
    ]
    if not metrics.frames and faults:
        result.add_error(f"no frame was measured. {' '.join(faults)}")
