"""Frame source for USB video cameras, through OpenCV and Video4Linux."""

import time
from collections.abc import Generator, Iterator
from pathlib import Path

import cv2

from weldsight.array_types import Size
from weldsight.cell.sources.base import CapturedFrame
from weldsight.cell.sources.settings import CameraSettings
from weldsight.errors import WeldsightError
from weldsight.io.images import swap_red_and_blue

_BUFFER_COUNT = 4
_SIZE_PROPERTIES = (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
_V4L2_EXPOSURE_MANUAL = 1
_V4L2_EXPOSURE_UNIT_US = 100
_FALLBACK_FRAMES_PER_S = 30  # For a driver that reports no frame rate.
_MIN_BLOCKING_PERIODS = 0.25  # A slower grab found the driver's queue empty. Empirical.
_MAX_FRAME_AGE_PERIODS = 2  # For an older frame, a newer one may be queued. Empirical.


def capture_frames(settings: CameraSettings, size_px: Size | None) -> Generator[CapturedFrame]:
    """Open the camera, and yield its newest RGB frames. With `size_px` None, it keeps its size."""
    device = str(settings.device)
    path = Path(f"/dev/video{device}" if device.isdecimal() else device)
    if not path.exists():
        raise WeldsightError(
            f"camera {path} does not exist. Check its cable, and the key `device`."
        )
    capture = cv2.VideoCapture(str(path), cv2.CAP_V4L2)
    try:
        if not capture.isOpened():
            raise WeldsightError(
                f"camera {path} cannot be opened. Check that it is a camera, that no other program "
                "has it open, and that you are in the group `video`."
            )
        _set_video_mode(capture, settings, size_px)
        _set_controls(capture, settings)
        yield from _read_newest_frames(capture, settings)
    finally:
        capture.release()


def _set_video_mode(
    capture: cv2.VideoCapture, settings: CameraSettings, size_px: Size | None
) -> None:
    """Set the codec, size and frame rate, and verify the codec and size."""
    codec = settings.codec.upper()
    width_px, height_px = size_px or (int(capture.get(key)) for key in _SIZE_PROPERTIES)
    requested = {
        cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*codec),  # First, as it determines the sizes.
        cv2.CAP_PROP_FRAME_WIDTH: width_px,
        cv2.CAP_PROP_FRAME_HEIGHT: height_px,
    }
    for key, value in requested.items():
        capture.set(key, value)
    if settings.frames_per_s:
        capture.set(cv2.CAP_PROP_FPS, settings.frames_per_s)
    capture.set(cv2.CAP_PROP_BUFFERSIZE, _BUFFER_COUNT)
    # A driver silently selects the nearest mode that it supports.
    actual = {key: int(capture.get(key)) for key in requested}
    if actual != requested:
        fourcc, actual_width_px, actual_height_px = actual.values()
        actual_codec = (fourcc % 2**32).to_bytes(4, "little").decode(errors="replace")
        raise WeldsightError(
            f"camera {settings.device} selected {actual_codec} of {actual_width_px} x "
            f"{actual_height_px} px, not {codec} of {width_px} x {height_px} px. "
            "`v4l2-ctl --list-formats-ext` lists the values for codec and size_px."
        )


def _set_controls(capture: cv2.VideoCapture, settings: CameraSettings) -> None:
    """Set the exposure and the gain, if `settings` has them."""
    controls: list[tuple[str, int, float]] = []
    if settings.exposure_us:
        name = f"exposure_us = {settings.exposure_us:g}"
        exposure = max(round(settings.exposure_us / _V4L2_EXPOSURE_UNIT_US), 1)
        controls.append((name, cv2.CAP_PROP_AUTO_EXPOSURE, _V4L2_EXPOSURE_MANUAL))
        controls.append((name, cv2.CAP_PROP_EXPOSURE, exposure))
    if settings.gain is not None:
        controls.append((f"gain = {settings.gain:g}", cv2.CAP_PROP_GAIN, settings.gain))
    for name, key, value in controls:
        if not capture.set(key, value):
            raise WeldsightError(
                f"camera {settings.device} rejected {name}. "
                "`v4l2-ctl --list-ctrls` lists its controls."
            )


def _read_newest_frames(
    capture: cv2.VideoCapture, settings: CameraSettings
) -> Iterator[CapturedFrame]:
    frames_per_s = capture.get(cv2.CAP_PROP_FPS)
    period_s = 1 / (frames_per_s if frames_per_s > 0 else _FALLBACK_FRAMES_PER_S)
    capture_delay_s = (settings.exposure_us or 0) / 2e6 + settings.latency_ms / 1000
    previous_time_s = None
    while True:
        send_time_s = _grab_newest_frame(capture, period_s)
        if send_time_s is None or not (retrieved := capture.retrieve())[0]:
            raise WeldsightError(f"camera {settings.device} sends no frames. Check its cable.")
        missed_count = 0
        if previous_time_s is not None:
            missed_count = max(round((send_time_s - previous_time_s) / period_s) - 1, 0)
        previous_time_s = send_time_s
        pixels = swap_red_and_blue(retrieved[1])
        yield CapturedFrame(pixels, send_time_s - capture_delay_s, missed_count)


def _grab_newest_frame(capture: cv2.VideoCapture, period_s: float) -> float | None:
    """Drain the driver's queue, and return the last frame's time; None if a grab fails."""
    for _ in range(_BUFFER_COUNT + 1):
        start_s = time.monotonic()
        if not capture.grab():
            return None
        now_s = time.monotonic()
        kernel_time_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000  # On the monotonic clock.
        send_time_s = kernel_time_s if 0 < kernel_time_s <= now_s else now_s
        has_blocked = now_s - start_s > _MIN_BLOCKING_PERIODS * period_s
        is_recent = now_s - send_time_s < _MAX_FRAME_AGE_PERIODS * period_s
        if has_blocked or (send_time_s == kernel_time_s and is_recent):
            break
    return send_time_s
