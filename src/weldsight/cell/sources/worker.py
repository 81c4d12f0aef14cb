"""The worker processes of the two cameras, which reopen their source after any fault."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial

import cv2

from weldsight.array_types import Size
from weldsight.cell.context import CellContext
from weldsight.cell.ipc.shared_state import FrameChannel, HealthReporter, SharedState
from weldsight.cell.sources import aravis, aravis_bindings, playback, usb
from weldsight.cell.sources.base import CapturedFrame
from weldsight.cell.sources.publisher import FramePublisher
from weldsight.cell.sources.settings import CameraSettings
from weldsight.cell.sources.watchdog import SourceWatchdog
from weldsight.errors import WeldsightError
from weldsight.sensor.rig import Rig

HANG_TIMEOUT_S = 15.0  # Added to the frame timeout. Video4Linux's own timeout is 10 s.
_FAULT_TIMEOUT_RATIO = 1.5  # Of the frame timeout, so that a source can report its own error first.
_REOPEN_DELAY_S = 0.5

_SourceFactory = Callable[[], Iterator[CapturedFrame]]


def run_tracking_camera(context: CellContext, report: HealthReporter) -> None:
    """Publish the tracking camera's frames until the process is stopped."""
    settings, shared_state = context.settings.camera, context.shared_state
    if settings.source == "simulator":
        from weldsight.cell.simulator import tracking_camera

        open_source: _SourceFactory = partial(tracking_camera.capture_frames, context)
    else:
        rig_size_px = context.rig.require_camera().size_px
        open_source = _make_source_factory(settings, rig_size_px, shared_state)
    if settings.path:  # A short file would end while the tracker is loading.
        shared_state.wait_until_started("tracker")
    run_capture_loop(shared_state.camera, open_source, settings, report)


def run_inspection_camera(context: CellContext, report: HealthReporter) -> None:
    """Publish the inspection camera's frames until the process is stopped."""
    inspection, shared_state = context.settings.inspection, context.shared_state
    assert inspection
    settings = inspection.camera
    if settings.source == "simulator":
        from weldsight.cell.simulator import stereo_camera

        open_source: _SourceFactory = partial(stereo_camera.capture_frames, context)
    else:
        camera = Rig.load(inspection.rig).require_camera() if inspection.rig else None
        pair_size_px = (2 * camera.width_px, camera.height_px) if camera else None
        open_source = _make_source_factory(settings, pair_size_px)
    if settings.path:
        shared_state.wait_until_started("tracker", "inspector")
    run_capture_loop(shared_state.inspection_camera, open_source, settings, report)


def run_capture_loop(
    channel: FrameChannel,
    open_source: _SourceFactory,
    settings: CameraSettings,
    report: HealthReporter,
) -> None:
    """Publish the frames of `open_source()` to `channel`, and reopen the source when it fails.

    It never returns. It raises only if a file fails before its first frame.
    """
    publisher = FramePublisher(channel, report, settings)
    is_file = settings.path is not None
    fault_timeout_s = _FAULT_TIMEOUT_RATIO * settings.frame_timeout_s
    exit_timeout_s = settings.frame_timeout_s + HANG_TIMEOUT_S
    if settings.source == "simulator":  # It has no driver that can hang, but may render slowly.
        exit_timeout_s = math.inf
    while True:
        try:
            with SourceWatchdog(
                publisher.report_fault, fault_timeout_s, exit_timeout_s
            ) as watchdog:
                for frame in open_source():  # Leaving the loop releases and closes the generator.
                    watchdog.record_frame()
                    publisher.publish_frame(frame, time.monotonic())
            if is_file:
                publisher.report_end_of_file()
        except (WeldsightError, OSError) as error:
            if is_file and not channel.captures.count:
                raise  # An error in the settings, which no retry can fix.
            publisher.report_fault(str(error))
        time.sleep(_REOPEN_DELAY_S)
        while is_file and not settings.loop:
            time.sleep(_REOPEN_DELAY_S)


def _make_source_factory(
    settings: CameraSettings, rig_size_px: Size | None, shared_state: SharedState | None = None
) -> _SourceFactory:
    """Return a function that opens the camera or file of `settings`."""
    cv2.setNumThreads(1)  # Leaves the other core to the tracker.
    if settings.source == "aravis":
        aravis_bindings.load_aravis()  # Fails now, because no retry can fix a missing library.
        return partial(aravis.capture_frames, settings, settings.size_px or rig_size_px)
    if settings.source == "usb":
        return partial(usb.capture_frames, settings, settings.size_px or rig_size_px)
    return partial(playback.play_frames, settings, shared_state)
