"""Benchmark the simulated cell while Chromium shows its console and Modbus is polled. Linux only.

The default is the cell of `weldsight run --simulate`. With --rsi, the tests' mock controller
replaces the simulated robot, and a second mock controller measures an echo server as a baseline.
"""

import argparse
import os
import shutil
import socket
import struct
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from weldsight.cell.config.loader import build_simulated_config
from weldsight.cell.ipc.shared_state import MP_CONTEXT
from weldsight.cell.metrics import CumulativeMetrics
from weldsight.cell.recording.settings import RecordingSettings
from weldsight.cell.rsi.controller_files import format_ethernet_xml
from weldsight.cell.scheduling import set_process_priority
from weldsight.cell.simulator.rigs import LOOK_AHEAD_MM
from weldsight.cell.supervisor import Supervisor
from weldsight.cell.workers import select_workers

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from rsi_controller import MockRsiController

MODBUS_POLLS_PER_S = 50
# Transaction 0, protocol 0, length 6, unit 1: read (function 4) 37 input registers from address 0.
MODBUS_READ_REQUEST = struct.pack(">HHHBBHH", 0, 0, 6, 1, 4, 0, 37)
RATE_WINDOW_S = 10
CHROMIUM_FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def run_echo_server(server_socket: socket.socket) -> None:
    """Echo each datagram, at the RSI worker's priority."""
    set_process_priority(os.getpid(), "deadline")
    while True:
        server_socket.sendto(*server_socket.recvfrom(4096))


def run_controller(name, settings, port, duration_s, positions, results) -> None:
    """Run a mock controller against `port`, and put a summary of its late replies in `results`.

    `positions` is the ring from which the simulated camera reads the torch's position. It is None
    for the echo server, whose replies are timed but not parsed.
    """
    set_process_priority(os.getpid(), "deadline")
    speed_mm_per_s = settings.simulator.speed_mm_per_s

    def get_programmed_position(time_s):
        return 0, speed_mm_per_s * time_s - LOOK_AHEAD_MM, 0

    class BenchmarkController(MockRsiController):
        def begin_cycle(self):
            datagram = super().begin_cycle()
            if positions:
                positions.put((start_s + self.time_s - self.cycle_ms / 1000, *self.actual[:3]))
            return datagram

        def _parse_reply(self, reply):
            return super()._parse_reply(reply) if positions else {}

    ethernet_xml = format_ethernet_xml(settings.rsi.model_copy(update={"port": port}))
    controller = BenchmarkController(ethernet_xml, "absolute", get_programmed_position)
    cycle_count = round(duration_s / settings.rsi.cycle_s)
    start_s = time.monotonic()
    controller.run(cycle_count)
    results.put(
        f"{name}: {controller.late} of {cycle_count} replies late, "
        f"at most {controller.longest_late_run} in a row; {len(controller.rejected)} rejected"
    )


def poll_modbus(port: int) -> None:
    """Read the input registers periodically, as a controller does."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        while True:
            connection.sendall(MODBUS_READ_REQUEST)
            connection.recv(256)
            time.sleep(1 / MODBUS_POLLS_PER_S)


def start_process(target, *arguments):
    """Run `target(*arguments)` in a daemon process, and return the process."""
    process = MP_CONTEXT.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def read_cpu_time_s(process: psutil.Process) -> float:
    """Return the user and system CPU time of `process`."""
    times = process.cpu_times()
    return times.user + times.system


def read_private_memory_mb(processes) -> int:
    """Return the total resident memory of `processes`, without shared pages."""
    usages = (process.memory_info() for process in processes)
    return round(sum(usage.rss - usage.shared for usage in usages) / 1e6)


def measure_cell(supervisor: Supervisor, duration_s: float) -> None:
    """Run the cell for `duration_s`, and print its frame rate, latency, memory and CPU use."""
    shared_state = supervisor.context.shared_state
    ring = shared_state.measurements
    processes = {name: psutil.Process(child.pid) for name, child in supervisor.processes.items()}
    initial_cpu_s = {name: read_cpu_time_s(process) for name, process in processes.items()}
    read_position, initial_dropped_count = ring.count, ring.get_latest().dropped_count
    cumulative, window_indices, memory_mb = CumulativeMetrics(), [], []
    start_s = time.monotonic()
    while (elapsed_s := time.monotonic() - start_s) < duration_s:
        supervisor.poll()
        measurements, read_position = ring.read_since(read_position)
        cumulative.add_measurements(measurements)
        window_indices += [
            int(measurement.publish_time_s - start_s) // RATE_WINDOW_S
            for measurement in measurements
        ]
        if elapsed_s >= len(memory_mb) * duration_s / 6.01:  # Seven samples, from start to end.
            memory_mb.append(read_private_memory_mb(processes.values()))

    metrics = cumulative.compute_metrics()
    window_frame_counts = np.bincount(window_indices)[: int(duration_s) // RATE_WINDOW_S]
    min_rate = min(window_frame_counts / RATE_WINDOW_S, default=0)
    print(f"{metrics.frames_per_s:.1f} frames/s; {min_rate:.1f} in the slowest {RATE_WINDOW_S} s")
    print(f"{metrics.dropped - initial_dropped_count} dropped; {metrics.statuses}")
    print(
        f"latency: median {metrics.latency_median_ms:.2f} ms, 99% {metrics.latency_p99_ms:.2f} ms"
    )
    print(f"private memory of all workers, at equal intervals: {memory_mb} MB")
    for name, process in processes.items():
        utilization = (read_cpu_time_s(process) - initial_cpu_s[name]) / duration_s
        print(f"  {name}: {utilization:.0%} of a core; {shared_state.reporters[name].health}")


def start_rsi_clients(supervisor: Supervisor, duration_s: float, results):
    """Start a controller for the cell and one for an echo server, and return the echo process."""
    settings, shared_state = supervisor.context.settings, supervisor.context.shared_state
    echo_socket = socket.socket(type=socket.SOCK_DGRAM)
    echo_socket.bind(("127.0.0.1", 0))
    echo_process = start_process(run_echo_server, echo_socket)
    time.sleep(10)  # Time for the echo server to start.
    rsi_port = shared_state.reporters["rsi"].health.metrics["port"]
    for name, port, positions in (
        ("weldsight", rsi_port, shared_state.simulated_positions),
        ("echo server", echo_socket.getsockname()[1], None),
    ):
        start_process(run_controller, name, settings, port, duration_s, positions, results)
    return echo_process


def main() -> None:
    """Parse the options and run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rsi", action="store_true")
    parser.add_argument("--no-inspection", action="store_true")
    parser.add_argument("--record", type=Path, metavar="DIRECTORY")
    parser.add_argument("--screenshot", type=Path)
    options = parser.parse_args()

    settings, rig = build_simulated_config({"modbus": 0, "console": 0})
    if options.no_inspection:
        settings = settings.model_copy(update={"inspection": None})
    if options.record:
        recording = RecordingSettings(folder=options.record)
        settings = settings.model_copy(update={"recording": recording})
    workers = select_workers(settings)
    if options.rsi:
        workers = [worker for worker in workers if worker.name != "simulated robot"]

    with Supervisor(settings, rig, workers) as supervisor, sync_playwright() as playwright:
        reporters = supervisor.context.shared_state.reporters
        required = [reporters[name] for name in ("tracker", "camera", "modbus", "rsi", "console")]
        while any(reporter.health.state == "starting" for reporter in required):
            supervisor.poll()
        executable_path = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.goto(reporters["console"].health.metrics["url"])
        helpers = [start_process(poll_modbus, reporters["modbus"].health.metrics["port"])]
        rsi_results = MP_CONTEXT.SimpleQueue()
        if options.rsi:
            helpers.append(start_rsi_clients(supervisor, options.seconds, rsi_results))
        for _ in range(50):  # About 5 s, for the page to load.
            supervisor.poll()

        measure_cell(supervisor, options.seconds)
        if options.rsi:
            print(rsi_results.get())
            print(rsi_results.get())
        if options.screenshot:
            page.screenshot(path=options.screenshot)
        for process in helpers:
            process.kill()


if __name__ == "__main__":
    main()
