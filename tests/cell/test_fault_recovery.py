"""Fault injection with camera, tracker, RSI link and robot in one process, on a simulated clock."""

import math
from itertools import pairwise
from typing import NamedTuple

import pytest
from cell_helpers import make_cell_settings
from rsi_controller import MockRsiController

from weldsight.cell.context import CellContext
from weldsight.cell.ipc.shared_state import HealthReporter, SharedState
from weldsight.cell.modbus.input_registers import REGISTER_ADDRESSES, read_input_registers
from weldsight.cell.rsi.controller_files import format_ethernet_xml
from weldsight.cell.rsi.session import RsiSession
from weldsight.cell.simulator.rigs import LOOK_AHEAD_MM, build_tracking_rig
from weldsight.cell.sources.base import CapturedFrame
from weldsight.cell.sources.publisher import FramePublisher
from weldsight.cell.tracking.worker import TrackingLoop
from weldsight.simulation.realtime_renderer import RealtimeRenderer
from weldsight.simulation.workpiece import DEFAULT_JOINTS, Workpiece

SETTINGS = make_cell_settings("fillet", rsi={"mode": "absolute"})
WORKPIECE = Workpiece(DEFAULT_JOINTS["fillet"], 10_000)  # So long that the tests reach no tack.
CYCLE_S = 0.004
SPEED_MM_PER_S = 100
MAX_CORRECTION_RATE_MM_PER_S = 40
CONTROLLER_ADDRESS = ("127.0.0.1", 1)


class ValidFlags(NamedTuple):
    """Whether each link reports the measurement as valid."""

    rsi: int
    modbus: int


VALID = ValidFlags(rsi=1, modbus=1)
INVALID = ValidFlags(rsi=0, modbus=0)


class ClosedLoopCell:
    """A cell in which the camera captures a frame in every second robot cycle."""

    def __init__(self):
        self.shared_state = SharedState("fillet", frame_buffer_bytes=16 << 20)
        self.tracker = TrackingLoop(CellContext(SETTINGS, build_tracking_rig(), self.shared_state))
        self.robot = MockRsiController(
            format_ethernet_xml(SETTINGS.rsi),
            "absolute",
            lambda time_s: (0, SPEED_MM_PER_S * time_s + 1e-3, 0),
        )
        self._session = RsiSession(SETTINGS.rsi, self.shared_state)
        self._publisher = FramePublisher(
            self.shared_state.camera, HealthReporter(), SETTINGS.camera
        )
        self._renderer = RealtimeRenderer(WORKPIECE, 0)
        self._pixels = None

    @property
    def latest_measurement(self):
        return self.shared_state.measurements.get_latest()

    @property
    def torch_error_mm(self):
        torch_mm = self.robot.actual[:3]
        return math.dist(torch_mm, WORKPIECE.compute_seam_point_mm(torch_mm[1]))

    def run_for(self, duration_s, fault=None):
        """Run with `fault` injected, and return the `ValidFlags` of each cycle."""
        flags = []
        for index in range(round(duration_s / CYCLE_S)):
            datagram, now_s = self.robot.begin_cycle(), self.robot.time_s
            reply = None
            if fault != "link down":
                reply = self._session.handle_datagram(datagram, CONTROLLER_ADDRESS, now_s)
            self.robot.end_cycle(reply)
            if reply:
                self._session.prepare_next_reply(now_s)
            if index % 2 and fault != "unplugged":
                self._capture_frame(now_s, fault)
            registers = read_input_registers(self.shared_state, "high_first", now_s)
            modbus_flag = registers[REGISTER_ADDRESSES["valid"]]
            flags.append(ValidFlags(self.robot.channels["Seam.Valid"], modbus_flag))
        return flags

    def _capture_frame(self, now_s, fault):
        if fault != "frozen":
            x_mm, y_mm, z_mm = self.robot.actual[:3]
            self._pixels = self._renderer(
                (x_mm, y_mm + LOOK_AHEAD_MM, z_mm),
                arc=False,
                laser=fault != "laser off",
                glare=fault == "glare",
            )
        self._publisher.publish_frame(CapturedFrame(self._pixels, now_s), now_s)
        if fault != "tracker hung":
            self.tracker.process_latest_frame()


def assert_corrections_are_smooth(robot):
    steps_mm = [math.dist(before, after) for before, after in pairwise(robot.corrections_mm)]
    assert max(steps_mm) <= MAX_CORRECTION_RATE_MM_PER_S * CYCLE_S + 1e-3
    assert not robot.rejected


@pytest.fixture(scope="module")
def cell():
    cell = ClosedLoopCell()
    cell.run_for(0.45)
    return cell


@pytest.mark.parametrize("fault", ["unplugged", "frozen", "laser off", "glare", "tracker hung"])
def test_fault_is_signaled_within_50_ms_and_recovery_is_smooth(cell, fault):
    assert cell.run_for(0.016)[-1] == VALID
    assert set(cell.run_for(0.1, fault)[int(0.05 / CYCLE_S) - 1 :]) == {INVALID}
    assert cell.run_for(0.32)[-1] == VALID  # The torch has now reached the unmeasured interval.
    assert cell.torch_error_mm < 0.1
    assert_corrections_are_smooth(cell.robot)


def test_tracking_continues_while_link_is_down_and_steering_resumes(cell):
    cell.run_for(0.016)
    outage_flags = cell.run_for(0.12, "link down")
    assert {flags.rsi for flags in outage_flags} == {0}
    assert {flags.modbus for flags in outage_flags[-10:]} == {1}
    assert cell.shared_state.read_snapshot(cell.robot.time_s).outputs.base_point_mm is None

    cell.run_for(0.45)
    assert cell.robot.channels["Seam.Steered"]
    assert cell.torch_error_mm < 0.1
    assert_corrections_are_smooth(cell.robot)


def test_tracker_processes_newest_frame_and_counts_skipped_ones(cell):
    cell.run_for(0.008)
    before = cell.latest_measurement
    cell.run_for(0.024, "tracker hung")
    assert cell.tracker.process_latest_frame()
    assert not cell.tracker.process_latest_frame()
    after = cell.latest_measurement
    assert after.capture.timestamp_s == cell.robot.time_s
    assert after.heartbeat - before.heartbeat == 1
    assert after.dropped_count - before.dropped_count == 2


@pytest.mark.parametrize(("pause_s", "expected_status"), [(0.02, "coasting"), (0.5, "lost")])
def test_tracker_does_not_coast_across_long_frame_pause(cell, pause_s, expected_status):
    cell.run_for(0.016)
    cell.tracker.handle_frame_timeout(cell.robot.time_s + pause_s)
    cell.run_for(0.008, "laser off")
    assert cell.latest_measurement.outputs.status == expected_status
