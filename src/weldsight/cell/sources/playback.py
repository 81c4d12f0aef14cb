"""Frame source that plays videos, image directories and recordings in real time."""

import time
from collections.abc import Callable, Generator, Iterator
from itertools import chain, count
from pathlib import Path

from weldsight.cell.ipc.shared_state import SharedState
from weldsight.cell.sources.base import CapturedFrame
from weldsight.cell.sources.settings import CameraSettings
from weldsight.errors import WeldsightError
from weldsight.io.frames import SourceFile, read_frames, require_sources
from weldsight.io.video import read_timed_video

_DEFAULT_FRAMES_PER_S = 50  # For frames without timestamps. It suits the default `max_age_ms`.
_POLL_INTERVAL_S = 0.001


def play_frames(
    settings: CameraSettings, shared_state: SharedState | None = None
) -> Generator[CapturedFrame]:
    """Yield the frames of `settings.path` in real time.

    With `shared_state`, playback slows down so that the tracker measures every frame. A fixed
    `settings.frames_per_s` takes precedence, and drops frames as a camera does.
    """
    frames: Iterator[CapturedFrame] = chain.from_iterable(_generate_passes(settings))
    if shared_state and not settings.frames_per_s:
        frames = _throttle_to_tracker(frames, shared_state, timeout_s=settings.frame_timeout_s / 2)
    return pace_frames(frames, settings)


def read_first_frame(settings: CameraSettings) -> CapturedFrame | None:
    """Return the first frame of `settings.path`, or None if it has none."""
    return next(next(_generate_passes(settings)), None)


def pace_frames(
    frames: Iterator[CapturedFrame],
    settings: CameraSettings,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> Generator[CapturedFrame]:
    """Yield `frames` at the intervals of their stored timestamps, with new timestamps on `clock`.

    A frame that is overdue by more than one interval is skipped, and counted as missed.
    """
    interval_s = 1 / (settings.frames_per_s or _DEFAULT_FRAMES_PER_S)
    previous_timestamp_s = None
    due_s, missed_count = 0.0, 0
    decode_start_s = clock()
    for frame in frames:
        now_s = clock()
        if previous_timestamp_s is None:
            due_s = now_s
        else:
            if frame.timestamp_s > previous_timestamp_s and not settings.frames_per_s:
                stored_interval_s = frame.timestamp_s - previous_timestamp_s
                interval_s = min(stored_interval_s, settings.frame_timeout_s / 2)
            due_s += interval_s
        previous_timestamp_s = frame.timestamp_s
        if now_s - decode_start_s > interval_s / 2:  # Decoding cannot catch up, so play slower.
            due_s = max(due_s, now_s)
        if now_s - due_s > interval_s:
            missed_count += 1
        else:
            sleep(max(due_s - now_s, 0))
            yield frame._replace(timestamp_s=due_s, missed_count=missed_count)
            missed_count = 0
        decode_start_s = clock()


def _throttle_to_tracker(
    frames: Iterator[CapturedFrame], shared_state: SharedState, timeout_s: float
) -> Iterator[CapturedFrame]:
    """Delay each frame until the previous one is measured, for at most `timeout_s`."""
    for frame in chain(frames, [None]):  # The end of the file also waits for the last measurement.
        deadline_s = time.monotonic() + timeout_s
        while shared_state.has_unmeasured_frame and time.monotonic() < deadline_s:
            time.sleep(_POLL_INTERVAL_S)
        if frame:
            yield frame


def _generate_passes(settings: CameraSettings) -> Iterator[Iterator[CapturedFrame]]:
    """Yield an iterator over the stored frames: once, or endlessly with `settings.loop`."""
    assert settings.path
    is_recording = settings.source == "recording"
    # A directory is listed only once, so that a loop does not repeat the listing's warnings.
    sources = [] if is_recording else require_sources([settings.path])
    for _ in count() if settings.loop else range(1):
        yield _read_recording(settings.path) if is_recording else _read_media_files(sources)


def _read_media_files(sources: list[SourceFile]) -> Iterator[CapturedFrame]:
    """Yield the frames of videos and images. Those of images have the timestamp 0."""
    for source in sources:
        if source.is_video:
            for timestamp_s, pixels in read_timed_video(source.path):
                yield CapturedFrame(pixels, timestamp_s)
        else:
            for frame in read_frames(source):
                yield CapturedFrame(frame.pixels, 0.0)


def _read_recording(path: Path) -> Iterator[CapturedFrame]:
    from weldsight.cell.recording.reader import Recording

    has_frames = False
    for frame in Recording.open(path).read_frames():
        has_frames = True
        yield CapturedFrame(frame.pixels, frame.taken_s, base_from_tool=frame.base_from_tool)
    if not has_frames:
        raise WeldsightError(f"{path}: the recording contains no frames. Choose another.")
