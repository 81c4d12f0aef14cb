"""The RSI worker and the simulated robot, with real processes and loopback sockets.

The number of late replies depends on the machine's load, so no test bounds it.
"""

import socket
import time

import pytest
from cell_helpers import make_cell_settings, put_measurement, wait_until
from rsi_controller import MockRsiController

from weldsight.cell.context import CellContext
from weldsight.cell.ipc.messages import TrackerOutputs
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.cell.rsi.controller_files import format_ethernet_xml
from weldsight.cell.rsi.worker import run_rsi_link
from weldsight.cell.simulator import robot
from weldsight.cell.simulator.rigs import build_tracking_rig
from weldsight.cell.supervisor import Supervisor
from weldsight.cell.workers import Worker
from weldsight.errors import WeldsightError
from weldsight.simulation.workpiece import DEFAULT_JOINTS, Workpiece

RSI_WORKER = Worker("rsi", "rsi.worker:run_rsi_link")
ROBOT_WORKER = Worker("simulated robot", "simulator.robot:run_simulated_robot")


def make_settings(**rsi_keys):
    """Return the settings of a cell, which has an `rsi` table only if `rsi_keys` are given."""
    rsi = {"mode": "relative", "port": 0} | rsi_keys if rsi_keys else None
    return make_cell_settings("butt", simulator={"speed_mm_per_s": 60}, rsi=rsi)


def wait_for_metrics(shared_state, worker, predicate, **options):
    """Return the first metrics of `worker` that satisfy `predicate`."""
    reporter = shared_state.reporters[worker.name]
    return wait_until(
        lambda: predicate(metrics := reporter.health.metrics) and metrics,
        describe_failure=lambda: reporter.health,
        **options,
    )


def test_only_configured_controller_is_answered():
    settings = make_settings(controller="127.0.0.2")
    with Supervisor(settings, build_tracking_rig(), [RSI_WORKER]) as supervisor:
        shared_state = supervisor.context.shared_state
        port = wait_for_metrics(shared_state, RSI_WORKER, lambda metrics: "port" in metrics)["port"]
        xml = format_ethernet_xml(settings.rsi.model_copy(update={"port": port}))
        unknown_controller = MockRsiController(xml, "relative", source="127.0.0.1")
        controller = MockRsiController(xml, "relative", source="127.0.0.2")
        unknown_controller.run(5)
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.bind(("127.0.0.2", 0))
            oversized_datagram = unknown_controller.begin_cycle() + b" " * 60_000
            sock.sendto(oversized_datagram, controller.address)
        controller.run(10_000, until=lambda: controller.reply_count >= 50)
        assert unknown_controller.reply_count == 0
        assert (controller.reply_count, controller.rejected) == (50, [])
        metrics = wait_for_metrics(
            shared_state, RSI_WORKER, lambda metrics: metrics["cycles"] >= 50 + controller.late
        )
        assert (metrics["refused"], metrics["late"]) == (6, controller.late)


def test_port_in_use_raises_even_if_its_owner_set_reuseaddr():
    with socket.socket(type=socket.SOCK_DGRAM) as owner:
        owner.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        owner.bind(("127.0.0.1", 0))
        port = owner.getsockname()[1]
        shared_state = SharedState(worker_names=["rsi"])
        context = CellContext(make_settings(port=port), build_tracking_rig(), shared_state)
        with pytest.raises(WeldsightError, match=f":{port}: Address already in use"):
            run_rsi_link(context, shared_state.reporters["rsi"])


def test_simulated_robot_is_steered_onto_seam():
    workpiece = Workpiece(DEFAULT_JOINTS["butt"])

    def publish_seam_point():
        if sample := shared_state.simulated_positions.get_latest():
            time_s, _, y_mm, _ = sample
            point_mm = tuple(workpiece.compute_seam_point_mm(y_mm + 30).tolist())
            outputs = TrackerOutputs("tracking", base_point_mm=point_mm, sigma_mm=0.02)
            put_measurement(shared_state, time_s, outputs)
        time.sleep(0.004)

    def has_settled(metrics):
        return "worst_mm" in metrics and metrics["error_mm"] < 0.02

    workers = [RSI_WORKER, ROBOT_WORKER]
    with Supervisor(make_settings(port=0), build_tracking_rig(), workers) as supervisor:
        shared_state = supervisor.context.shared_state
        metrics = wait_for_metrics(
            shared_state, ROBOT_WORKER, has_settled, on_poll=publish_seam_point
        )
    assert metrics["replies"] > 100


def test_simulated_robot_without_rsi_waits_for_vision_and_runs_uncorrected():
    shared_state, states = SharedState(worker_names=["camera", "tracker"]), []

    def record_report(state, message, **metrics):
        states.append(state)
        shared_state.reporters["camera" if len(states) == 1 else "tracker"]("ok")
        if len(states) == 4:
            raise SystemExit

    with pytest.raises(SystemExit):
        robot.run_simulated_robot(
            CellContext(make_settings(), build_tracking_rig(), shared_state), record_report
        )
    assert states == ["waiting", "waiting", "ok", "ok"]
    first, *_, last = shared_state.simulated_positions.read_since(0)[0]
    assert first[1:] == (0, -30, 0)
    assert last[1:] == pytest.approx((0, -30 + 60 * 0.24, 0))
