"""Publication of a source's frames to a frame channel, with health reports."""

import numpy as np

from weldsight.array_types import Image
from weldsight.cell.ipc.messages import CaptureMetadata
from weldsight.cell.ipc.shared_state import HEALTH_REPORT_INTERVAL_S, FrameChannel, HealthReporter
from weldsight.cell.sources.base import CapturedFrame
from weldsight.cell.sources.settings import CameraSettings
from weldsight.errors import WeldsightError

_FROZEN_TIMEOUT_S = 0.25  # A video may legitimately repeat a frame once or twice. Empirical.
_SPARSE_GRID = np.s_[::47, ::61]  # These pixels are compared first, as a fast test for a duplicate.
_FROZEN_MESSAGE = "The image is frozen: each frame is identical to the previous one."


class FramePublisher:
    """Writes new frames to a channel, and detects frozen or delayed ones."""

    def __init__(
        self, channel: FrameChannel, report: HealthReporter, settings: CameraSettings
    ) -> None:
        self._channel = channel
        self._report = report
        self._settings = settings
        # If this process was restarted, its counts continue from the channel's last capture.
        self._last_capture = channel.captures.get_latest()
        self._missed_count = self._last_capture.missed_count if self._last_capture else 0
        self._duplicate_count = 0
        self._frozen_since_s: float | None = None
        self._is_healthy = False
        self._last_report_s = 0.0
        self._reported_frame_count = channel.captures.count

    def publish_frame(self, frame: CapturedFrame, now_s: float) -> None:
        """Publish `frame`, unless it duplicates the previous one.

        Raises:
            WeldsightError: The camera is frozen or its frames are late, so it must be reopened.
        """
        channel, previous = self._channel, self._last_capture
        self._missed_count += frame.missed_count
        if previous and _is_duplicate(frame.pixels, channel.frames.get_view(previous.frame_ref)):
            self._handle_duplicate(now_s)
            return
        frame_ref = channel.frames.put(frame.pixels)
        self._last_capture = CaptureMetadata(
            frame_ref, frame.timestamp_s, now_s, self._missed_count, frame.base_from_tool
        )
        channel.captures.put(self._last_capture)
        channel.frame_ready.acquire(block=False)  # Keeps the semaphore's count at 1 or below.
        channel.frame_ready.release()
        self._frozen_since_s = None
        delay_s = now_s - frame.timestamp_s
        if self._settings.is_camera and delay_s > self._settings.frame_timeout_s:
            raise WeldsightError(
                f"camera {self._settings.device}: frames arrive {delay_s:.1f} s late. "
                "Lower frames_per_s."
            )
        if not self._is_healthy or now_s - self._last_report_s >= HEALTH_REPORT_INTERVAL_S:
            self._report_ok(now_s, delay_s)

    def report_fault(self, message: str) -> None:
        """Report a fault, which lasts until the next frame is published."""
        self._is_healthy = False
        self._report("fault", message, **self._get_counts())

    def report_end_of_file(self) -> None:
        """Report that playback has finished."""
        message = f"{self._settings.path} has ended. Set loop = true to repeat it."
        self._report("waiting", message, **self._get_counts())

    def _handle_duplicate(self, now_s: float) -> None:
        self._duplicate_count += 1
        if self._frozen_since_s is None:
            self._frozen_since_s = now_s
        frozen_s = now_s - self._frozen_since_s
        if self._settings.is_camera and frozen_s > self._settings.frame_timeout_s:
            self._frozen_since_s = None
            raise WeldsightError(_FROZEN_MESSAGE)
        if frozen_s > _FROZEN_TIMEOUT_S:
            self.report_fault(_FROZEN_MESSAGE)

    def _report_ok(self, now_s: float, delay_s: float) -> None:
        metrics = self._get_counts() | {"delay_ms": round(1000 * delay_s, 2)}
        frame_count = self._channel.captures.count
        if self._is_healthy:
            new_frame_count = frame_count - self._reported_frame_count
            metrics["frames_per_s"] = round(new_frame_count / (now_s - self._last_report_s), 1)
        self._is_healthy = True
        self._last_report_s, self._reported_frame_count = now_s, frame_count
        self._report("ok", "", **metrics)

    def _get_counts(self) -> dict[str, float]:
        return {
            "frames": self._channel.captures.count,
            "missed": self._missed_count,
            "repeats": self._duplicate_count,
        }


def _is_duplicate(pixels: Image, previous: Image) -> bool:
    """Return whether two frames are identical and not uniform.

    Sensor noise makes real frames differ, unless darkness or glare saturates every pixel.
    """
    return (
        pixels.shape == previous.shape
        and np.array_equal(pixels[_SPARSE_GRID], previous[_SPARSE_GRID])
        and bool(pixels.min() != pixels.max())
        and np.array_equal(pixels, previous)
    )
