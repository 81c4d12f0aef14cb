"""Frame source for GigE Vision and USB3 Vision cameras. Frames are views of Aravis's buffers."""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_char, c_int, c_size_t

import cv2
import numpy as np

from weldsight.array_types import Image, Size
from weldsight.cell.sources.aravis_bindings import AravisError, call_checked, load_aravis
from weldsight.cell.sources.aravis_config import configure_camera, open_camera, read_exposure_s
from weldsight.cell.sources.base import CapturedFrame
from weldsight.cell.sources.clock_sync import CameraClock
from weldsight.cell.sources.pixel_formats import PIXEL_FORMATS, PixelFormat
from weldsight.cell.sources.settings import CameraSettings
from weldsight.errors import WeldsightError

_BUFFER_COUNT = 8
_POP_TIMEOUT_US = 100_000  # Short, because Python handles signals only between calls.

# Values of Aravis's enumerations.
_BUFFER_STATUS_SUCCESS = 0
_SOCKET_BUFFER_AUTO = 1


def capture_frames(settings: CameraSettings, size_px: Size | None) -> Generator[CapturedFrame]:
    """Open the camera, and yield its newest frames. With `size_px` None, it keeps its size."""
    try:
        with open_camera(str(settings.device)) as camera:
            configure_camera(camera, settings, size_px)
            capture_delay_s = read_exposure_s(camera) / 2 + settings.latency_ms / 1000
            with _open_stream(camera) as stream:
                yield from _read_newest_frames(stream, settings, capture_delay_s)
    except AravisError as error:
        raise WeldsightError(
            f"camera {settings.device}: {error}. Check its cable, power and address, "
            "and that no other program has it open."
        ) from error


@contextmanager
def _open_stream(camera: int) -> Iterator[int]:
    """Start the acquisition, yield its `ArvStream` pointer, and stop it on exit."""
    aravis = load_aravis()
    payload_bytes = call_checked("arv_camera_get_payload", camera)
    if not (stream := call_checked("arv_camera_create_stream", camera, None, None)):
        raise AravisError("no stream could be created")
    try:
        if aravis.arv_camera_is_gv_device(camera):  # The default socket buffer is below one frame.
            aravis.g_object_set(stream, b"socket-buffer", c_int(_SOCKET_BUFFER_AUTO), None)
        for _ in range(_BUFFER_COUNT):
            aravis.arv_stream_push_buffer(stream, aravis.arv_buffer_new_allocate(payload_bytes))
        call_checked("arv_camera_start_acquisition", camera)
        yield stream
    finally:
        with suppress(AravisError):  # The camera may be unplugged.
            call_checked("arv_camera_stop_acquisition", camera)
        aravis.g_object_unref(stream)


def _read_newest_frames(
    stream: int, settings: CameraSettings, capture_delay_s: float
) -> Iterator[CapturedFrame]:
    """Yield frames. `capture_delay_s` is the time from mid-exposure to the first packet."""
    aravis, clock = load_aravis(), CameraClock()
    pixel_format = PIXEL_FORMATS[settings.pixel_format]
    previous_id = None
    while True:
        buffer, missed_count = _pop_newest_buffer(stream, settings)
        try:
            frame_id = aravis.arv_buffer_get_frame_id(buffer)
            if previous_id is not None:
                # A frame that never got a buffer appears only as a jump in the ids, which wrap.
                missed_count = max(missed_count, frame_id - previous_id - 1)
            previous_id = frame_id
            send_time_s = clock.estimate_send_time_s(
                camera_time_s=aravis.arv_buffer_get_timestamp(buffer) / 1e9,
                system_time_s=aravis.arv_buffer_get_system_timestamp(buffer) / 1e9,
                wall_now_s=time.time(),
                now_s=time.monotonic(),
            )
            pixels = _decode_buffer(buffer, pixel_format)
            yield CapturedFrame(pixels, send_time_s - capture_delay_s, missed_count)
        finally:
            aravis.arv_stream_push_buffer(stream, buffer)


def _pop_newest_buffer(stream: int, settings: CameraSettings) -> tuple[int, int]:
    """Return the newest complete buffer, and how many incomplete or older ones were skipped."""
    aravis, newest, skipped_count = load_aravis(), None, 0
    deadline_s = time.monotonic() + settings.frame_timeout_s
    while newest is None:
        buffer = aravis.arv_stream_timeout_pop_buffer(stream, _POP_TIMEOUT_US)
        while buffer:
            if aravis.arv_buffer_get_status(buffer) == _BUFFER_STATUS_SUCCESS:
                newest, buffer = buffer, newest
            if buffer:
                aravis.arv_stream_push_buffer(stream, buffer)
                skipped_count += 1
            buffer = aravis.arv_stream_try_pop_buffer(stream)
        if newest is None and time.monotonic() > deadline_s:
            if skipped_count > 1:  # Unplugging the cable truncates one frame too.
                raise WeldsightError(
                    f"camera {settings.device} sent {skipped_count} frames in a row with missing "
                    "packets. Lower frames_per_s, or give it a dedicated network port."
                )
            raise WeldsightError(
                f"camera {settings.device} sent no frame for {settings.frame_timeout_s:g} s. "
                "Check its cable, its trigger and the firewall."
            )
    return newest, skipped_count


def _decode_buffer(buffer: int, pixel_format: PixelFormat) -> Image:
    """Return the buffer's gray or RGB image, as a view unless it needs a color conversion."""
    aravis = load_aravis()
    size, width, height, padding = c_size_t(), c_int(), c_int(), c_int()
    address = aravis.arv_buffer_get_image_data(buffer, size)
    aravis.arv_buffer_get_image_region(buffer, None, None, width, height)
    aravis.arv_buffer_get_image_padding(buffer, padding, None)
    dtype, channel_count, rgb_conversion = pixel_format
    row_bytes = width.value * channel_count * np.dtype(dtype).itemsize
    stride = row_bytes + padding.value
    if not address or not 0 < height.value * stride <= size.value:
        raise AravisError(
            f"a buffer of {size.value} bytes holds no image of {width.value} x {height.value} px "
            "in the configured pixel_format"
        )
    data = np.frombuffer((c_char * size.value).from_address(address), np.uint8)
    pixels = data[: height.value * stride].reshape(-1, stride)[:, :row_bytes].view(dtype)
    if channel_count > 1:
        pixels = pixels.reshape(height.value, width.value, channel_count)
    return cv2.cvtColor(pixels, getattr(cv2, rgb_conversion)) if rgb_conversion else pixels
