"""The tracker process: it measures the newest frame and publishes the result."""

import gc
import time
from contextlib import suppress

import cv2
import numpy as np

from weldsight.array_types import Image
from weldsight.cell.context import CellContext
from weldsight.cell.ipc.messages import (
    CaptureMetadata,
    SeamMeasurement,
    StripeMessage,
    TrackerOutputs,
)
from weldsight.cell.ipc.shared_state import HEALTH_REPORT_INTERVAL_S, HealthReporter
from weldsight.cell.pose_interpolation import interpolate_robot_pose
from weldsight.cell.scheduling import DutyCycleLimiter
from weldsight.cell.sources.playback import read_first_frame
from weldsight.cell.tracking.processor import FrameProcessor
from weldsight.cell.tracking.warmup import warm_up_processor
from weldsight.errors import WeldsightError

_STRIPE_SAMPLE_INTERVAL_S = 0.04
_MAX_STRIPE_SAMPLE_POINTS = 1024  # Keeps a sample within its ring slot.


class TrackingLoop:
    """Turns the camera's frames into measurements. It skips all frames but the newest."""

    def __init__(self, context: CellContext) -> None:
        self._shared_state = context.shared_state
        self._processor = FrameProcessor(
            context.settings.tracking, context.rig, context.settings.jobs
        )
        self._warmed_up_formats: set[tuple[str, tuple[int, ...]]] = set()
        self._warm_up(_build_sample_frame(context))
        self._tracker_state = b""
        self._stripe_sample_time_s = 0.0
        # After a restart, the counters continue from the last published measurement.
        self._previous = self._shared_state.measurements.get_latest()
        self._read_position = self._shared_state.camera.captures.count
        self._skipped_count = 0
        if self._previous:
            self._skipped_count = self._previous.dropped_count - self._previous.capture.missed_count

    def process_latest_frame(self) -> bool:
        """Measure the newest frame and publish the result. Returns False if there is no new one."""
        captures = self._shared_state.camera.captures
        count = captures.count
        if count == self._read_position or (capture := captures.get(count - 1)) is None:
            return False
        self._skipped_count += count - self._read_position - 1
        self._read_position = count
        self._measure_frame(capture)
        return True

    def handle_frame_timeout(self, now_s: float) -> None:
        """Reset the tracker if its measurement has expired, so it cannot coast on a stale seam."""
        if self._shared_state.read_snapshot(now_s).cause == "no frames":
            self._tracker_state = b""

    def _warm_up(self, frame: Image) -> None:
        """Warm up the processor, once for each dtype and channel count."""
        pixel_format = (frame.dtype.str, frame.shape[2:])
        if pixel_format not in self._warmed_up_formats:
            warm_up_processor(self._processor, frame)
            self._warmed_up_formats.add(pixel_format)
            gc.freeze()  # A full collection of the libraries' objects takes as long as ten frames.

    def _measure_frame(self, capture: CaptureMetadata) -> None:
        shared_state = self._shared_state
        commands = shared_state.controls.commands
        is_same_weld = self._previous and self._previous.commands == commands
        tracker_state = self._tracker_state if is_same_weld else b""
        base_from_tool = capture.base_from_tool or interpolate_robot_pose(
            shared_state.robot_states, capture.timestamp_s
        )
        frame = shared_state.camera.frames.get_view(capture.frame_ref)
        self._warm_up(frame)
        seam, next_tracker_state = self._processor(frame, base_from_tool, commands, tracker_state)
        if not shared_state.camera.frames.contains(capture.frame_ref):
            self._skipped_count += 1  # The frame was overwritten during processing.
            return

        outputs, now_s = TrackerOutputs.from_seam(seam), time.monotonic()
        measurement = SeamMeasurement(
            heartbeat=shared_state.measurements.count + 1,
            capture=capture,
            publish_time_s=now_s,
            dropped_count=capture.missed_count + self._skipped_count,
            commands=commands,
            base_from_tool=base_from_tool,
            tracker_state=tracker_state,
            coverage=seam.stripe.coverage,
            outputs=outputs,
        )
        self._tracker_state = next_tracker_state
        self._previous = measurement
        shared_state.measurements.put(measurement)

        if now_s - self._stripe_sample_time_s >= _STRIPE_SAMPLE_INTERVAL_S:
            self._stripe_sample_time_s = now_s
            points_px = seam.stripe.points_px
            stride = 1 + len(points_px) // _MAX_STRIPE_SAMPLE_POINTS
            shared_state.stripe_samples.put(StripeMessage(measurement, points_px[::stride].copy()))


def run_tracker(context: CellContext, report_health: HealthReporter) -> None:
    """Run the tracker process until it is terminated."""
    # A restarted worker must not report "starting", because an exit in that state ends the run.
    if report_health.health.state == "starting":
        report_health("starting", "The first start after installation compiles for up to 30 s.")
    cv2.setNumThreads(1)  # The other workers use the other core.
    loop = TrackingLoop(context)
    limiter = DutyCycleLimiter(time.monotonic())
    frame_ready = context.shared_state.camera.frame_ready
    error_message, next_report_s = "", 0.0
    while True:
        if (now_s := time.monotonic()) > next_report_s:
            report_health("fault" if error_message else "ok", error_message)
            next_report_s = now_s + HEALTH_REPORT_INTERVAL_S
        if not frame_ready.acquire(timeout=HEALTH_REPORT_INTERVAL_S):
            loop.handle_frame_timeout(time.monotonic())
        start_s = time.monotonic()
        try:
            if loop.process_latest_frame():
                error_message = ""
        except WeldsightError as error:
            error_message = str(error)
        if sleep_s := limiter.compute_sleep_s(start_s, time.monotonic()):
            time.sleep(sleep_s)


def _build_sample_frame(context: CellContext) -> Image:
    """Return an array of the rig's size, with a played file's dtype and channels, else uint8."""
    shape = context.rig.require_camera().size_px[::-1]
    if context.settings.camera.path:
        with suppress(WeldsightError, OSError):  # The camera process reports these errors.
            if first_frame := read_first_frame(context.settings.camera):
                return np.empty(shape + first_frame.pixels.shape[2:], first_frame.pixels.dtype)
    return np.empty(shape, np.uint8)
