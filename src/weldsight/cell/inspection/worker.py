"""The inspection process, which inspects the latest frame at a limited rate."""

import math
import os
import sys
import time
from typing import Any

import cv2

from weldsight.cell.context import CellContext
from weldsight.cell.inspection.alarms import AlarmPublisher
from weldsight.cell.inspection.processor import FrameInspector, build_frame_inspector
from weldsight.cell.inspection.settings import InspectionSettings
from weldsight.cell.ipc.messages import CaptureMetadata
from weldsight.cell.ipc.shared_state import HEALTH_REPORT_INTERVAL_S, HealthReporter, SharedState
from weldsight.cell.pose_interpolation import interpolate_robot_pose
from weldsight.errors import WeldsightError

FAULT_HOLD_S = 5.0  # A frame's fault stays visible this long, so that an operator can read it.
_FIRST_FRAME_TIMEOUT_S = 30.0
_POLL_INTERVAL_S = 0.02
_COUNTER_NAMES = ("inspected", "skipped", "degraded", "gaps")
_COVERAGE_GAP_MESSAGE = (
    "Part of the weld was not inspected: two successive frames do not overlap, or could not be "
    "registered. Increase max_per_s, weld more slowly or widen the field of view."
)


class InspectionLoop:
    """The state of the inspection process. Times are in seconds on the monotonic clock."""

    def __init__(
        self,
        shared_state: SharedState,
        settings: InspectionSettings,
        inspector: FrameInspector,
        reporter: HealthReporter,
        now_s: float,
    ) -> None:
        self._shared_state = shared_state
        self._settings = settings
        self._inspector = inspector
        self._reporter = reporter
        self._publisher = AlarmPublisher(settings.build_criteria(), shared_state.publish_defect)
        self._commands = shared_state.controls.commands
        metrics = reporter.health.metrics  # The counters continue after a restart.
        self._counters = {name: int(metrics.get(name, 0)) for name in _COUNTER_NAMES}
        self._frame_count = int(metrics.get("frames", 0))
        self._occluded_fraction = 0.0
        self._start_time_s = self._next_frame_time_s = now_s
        self._report_time_s = self._fault_time_s = -math.inf
        self._fault_message = ""
        inspector.reset_tracker()

    def step(self, now_s: float) -> None:
        """Inspect the latest frame if it is new and due, then publish defects and health."""
        commands = self._shared_state.controls.commands
        frame_count, capture = self._read_latest_capture()
        if commands != self._commands:
            self.flush_defects()
            self._inspector.reset_tracker()
            self._commands, self._report_time_s = commands, -math.inf
        if not commands.is_running:
            self._frame_count = frame_count
        elif capture and frame_count != self._frame_count and now_s >= self._next_frame_time_s:
            self._next_frame_time_s = now_s + 1 / self._settings.max_per_s
            inspected_count = int(self._inspect_capture(capture, now_s))
            self._counters["inspected"] += inspected_count
            self._counters["skipped"] += frame_count - self._frame_count - inspected_count
            self._frame_count, self._report_time_s = frame_count, -math.inf
        self._publisher.publish_due(now_s)
        if now_s - self._report_time_s >= HEALTH_REPORT_INTERVAL_S:
            self._report_time_s = now_s
            self._report_health(capture, now_s)

    def flush_defects(self) -> None:
        """Publish all deferred defects, because no further frame will observe them."""
        self._publisher.publish_due(math.inf)

    def _read_latest_capture(self) -> tuple[int, CaptureMetadata | None]:
        """Return the frame count, including frames that the camera dropped, and the latest one."""
        captures = self._shared_state.inspection_camera.captures
        count = captures.count
        capture = captures.get(count - 1)
        return count + (capture.missed_count if capture else 0), capture

    def _inspect_capture(self, capture: CaptureMetadata, now_s: float) -> bool:
        """Inspect a frame. Return False if it was overwritten or is invalid."""
        frame = self._shared_state.inspection_camera.frames.copy_frame(capture.frame_ref)
        if frame is None:
            return False
        base_from_tool = capture.base_from_tool or interpolate_robot_pose(
            self._shared_state.robot_states, capture.timestamp_s
        )
        try:
            update, occluded, warnings = self._inspector.inspect_frame(frame, base_from_tool)
        except WeldsightError as error:
            self._set_fault(f"Nothing is inspected: {error}", now_s)
            return False
        self._publisher.add_observed(update.observed, capture.timestamp_s)
        self._occluded_fraction = round(float(occluded.mean()), 3)
        if not update.is_continuous:
            self._counters["gaps"] += 1
            self._set_fault(_COVERAGE_GAP_MESSAGE, now_s)
        if warnings:  # The likely cause of a gap, so it takes precedence.
            self._counters["degraded"] += 1
            self._set_fault(f"A defect may be missed: {warnings[0]}.", now_s)
        return True

    def _set_fault(self, message: str, now_s: float) -> None:
        self._fault_message, self._fault_time_s = message, now_s

    def _report_health(self, capture: CaptureMetadata | None, now_s: float) -> None:
        metrics: dict[str, Any] = {
            "frames": self._frame_count,
            "occluded_fraction": self._occluded_fraction,
            **self._counters,
        }
        frame_age_s = now_s - (capture.arrival_time_s if capture else self._start_time_s)
        timeout_s = self._settings.camera.frame_timeout_s if capture else _FIRST_FRAME_TIMEOUT_S
        if frame_age_s > timeout_s:
            message = (
                f"No frame received for {frame_age_s:.0f} s, so nothing is inspected. "
                "Check the inspection camera."
            )
            self._reporter("fault", message, **metrics)
        elif not self._commands.is_running:
            self._reporter("waiting", "Stopped: nothing is inspected.", **metrics)
        elif now_s - self._fault_time_s < max(FAULT_HOLD_S, 2 / self._settings.max_per_s):
            self._reporter("fault", self._fault_message, **metrics)
        elif not self._counters["inspected"]:
            self._reporter("waiting", "No frame inspected yet.", **metrics)
        else:
            self._reporter("ok", **metrics)


def run_inspector(context: CellContext, reporter: HealthReporter) -> None:
    """Run the inspection loop until the process is stopped. This is the worker's entry point."""
    settings = context.settings.inspection
    assert settings
    # Pinned to one core, the matcher starts no threads and the network shares that core.
    if sys.platform == "linux":
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)
    inspector = build_frame_inspector(settings)
    loop = InspectionLoop(context.shared_state, settings, inspector, reporter, time.monotonic())
    try:
        while True:
            loop.step(time.monotonic())
            time.sleep(_POLL_INTERVAL_S)
    finally:
        loop.flush_defects()
