"""The worker process of the simulated robot, which acts as the controller of the RSI link."""

import socket
import time

from weldsight.cell.context import CellContext
from weldsight.cell.ipc.shared_state import HealthReporter, SharedState
from weldsight.cell.rsi.protocol import MAX_DATAGRAM_BYTES
from weldsight.cell.rsi.settings import RsiSettings
from weldsight.cell.simulator.rigs import LOOK_AHEAD_MM
from weldsight.cell.simulator.robot_program import RobotProgram

_REPORT_INTERVAL_MS = 240  # A multiple of both RSI cycle times.
_VISION_WORKERS = ("tracker", "camera")


def run_simulated_robot(context: CellContext, report: HealthReporter) -> None:
    """Run the robot's cycles in real time. Without an `rsi` table, it gets no corrections."""
    shared_state = context.shared_state
    has_link = context.settings.rsi is not None
    rsi = context.settings.rsi or RsiSettings(mode="absolute")
    last_sample = shared_state.simulated_positions.get_latest()  # Set if this process restarted.
    y_mm = last_sample[2] if last_sample else -LOOK_AHEAD_MM
    program = RobotProgram(context.settings.simulator, rsi, y_mm, int(time.monotonic() * 1000))
    host, port, is_moving = str(rsi.host), None, False
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.bind((str(rsi.controller), 0))
        while True:
            if program.ipoc_ms % _REPORT_INTERVAL_MS < rsi.cycle_ms:
                if has_link:
                    port = _get_rsi_port(shared_state) or port
                if not is_moving and (port or not has_link):
                    is_moving = _is_vision_ready(shared_state)
                if is_moving:
                    report("ok", "", **program.metrics)
                else:
                    message = "Waiting for the camera, the tracker and the RSI link."
                    report("waiting", message, **program.metrics)
            program.advance_cycle(is_moving)
            cycle_start_s = program.ipoc_ms / 1000
            time.sleep(max(cycle_start_s - time.monotonic(), 0.0))
            shared_state.simulated_positions.put((cycle_start_s, *program.torch_mm))
            if port:
                sock.sendto(program.format_request(), (host, port))
                # If this process is late itself, it waits for half a cycle, and so catches up.
                deadline_s = max(cycle_start_s + rsi.cycle_s, time.monotonic() + rsi.cycle_s / 2)
                if not _receive_reply(sock, program, deadline_s):
                    program.late_count += 1


def _is_vision_ready(shared_state: SharedState) -> bool:
    reporters = shared_state.reporters
    return all(
        reporters[name].health.state == "ok" for name in _VISION_WORKERS if name in reporters
    )


def _get_rsi_port(shared_state: SharedState) -> int | None:
    """Return the port that the RSI worker has bound, or None if it has not reported one."""
    port = shared_state.reporters["rsi"].health.metrics.get("port")
    return None if port is None else int(port)


def _receive_reply(sock: socket.socket, program: RobotProgram, deadline_s: float) -> bool:
    """Apply the reply to the current cycle. Return False if none arrives before `deadline_s`."""
    while True:
        sock.settimeout(max(deadline_s - time.monotonic(), 1e-6))
        try:
            if program.apply_reply(sock.recv(MAX_DATAGRAM_BYTES)):
                return True
        except TimeoutError:
            return False
