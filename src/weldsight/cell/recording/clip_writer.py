"""Writing of clips from the camera's ring buffer, before newer frames overwrite it."""

from collections import deque
from collections.abc import Callable
from functools import partial

from weldsight.cell.ipc.messages import CaptureMetadata, RobotState, SeamMeasurement
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.cell.recording import codec
from weldsight.cell.recording.container import RawRecord
from weldsight.cell.recording.settings import OVERWRITE_MARGIN_FRACTION, RecordingSettings
from weldsight.cell.recording.storage import MAX_CAUSE_FRACTION
from weldsight.cell.recording.triggers import ClipScheduler, ClipWindow
from weldsight.cell.recording.writer import RecordWriter

# With `frames = "all"`, the frames between events are split into segment files.
_MAX_SEGMENT_BYTES = 1 << 30
_MAX_SEGMENT_FRACTION = 0.05  # Of `max_gb`.
_STALL_HEADROOM_FRACTION = 1 / 4  # Of the ring buffer; absorbs disk stalls with `frames = "all"`.
_INSPECTION_FRAMES_PER_ALARM = 4
_MAX_INSPECTION_CAPTURES = 256


class ClipWriter:
    """Writes the frames around each event to a clip, and optionally all others to segments.

    A frame stays in the ring buffer until it is known whether a clip's window covers it.
    """

    def __init__(
        self, settings: RecordingSettings, shared_state: SharedState, writer: RecordWriter
    ) -> None:
        self.scheduler = ClipScheduler(settings)
        self.writer = writer
        self.pending_frames: deque[SeamMeasurement] = deque()
        self.robot_states: deque[RobotState] = deque(maxlen=shared_state.robot_states.slot_count)
        self.inspection_captures: deque[CaptureMetadata] = deque(maxlen=_MAX_INSPECTION_CAPTURES)
        self.clip_count = 0
        self.frame_count = 0
        self.missed_count = 0
        self.pre_event_s: float | None = None  # Time that the latest clip covers before its event.
        self._settings = settings
        self._shared_state = shared_state
        self._max_bytes = settings.max_gb * 1e9
        self._open_window: ClipWindow | None = None  # None while the open file is a segment.
        self._frame_count_at_open = 0
        self._missed_count_at_open = 0

    def write_due_frames(
        self, now_s: float, should_continue: Callable[[], bool], is_final: bool = False
    ) -> None:
        """Write or discard pending frames, oldest first, while `should_continue` returns True.

        With `is_final`, all pending frames are due.
        """
        windows = self.scheduler.windows
        while should_continue():
            oldest = self.pending_frames[0] if self.pending_frames else None
            is_due = is_final or (oldest is not None and self._is_due(oldest))
            window = windows[0] if windows else None
            if window and not (oldest and oldest.capture.timestamp_s < window.start_s):
                self._open_clip(window, now_s)
                if oldest and oldest.capture.timestamp_s <= window.end_s:
                    if not self._write_frame(oldest, now_s, is_final):
                        return
                elif is_due or now_s > window.end_s + self._settings.before_s:
                    # No later event can extend this window.
                    self._close_file(now_s)
                    del windows[0]
                else:
                    return
            elif not oldest or not (window or is_due):
                return
            elif self._settings.frames == "events":
                self.pending_frames.popleft()
            elif not self._write_frame(oldest, now_s, is_final):
                return

    def close(self, now_s: float) -> None:
        """Close the open file, and count the pending frames that belong in a file as missed."""
        self.missed_count += sum(map(self._should_record, self.pending_frames))
        self._close_file(now_s)

    def _should_record(self, measurement: SeamMeasurement) -> bool:
        timestamp_s = measurement.capture.timestamp_s
        return self._settings.frames == "all" or any(
            window.start_s <= timestamp_s <= window.end_s for window in self.scheduler.windows
        )

    def _is_due(self, oldest: SeamMeasurement) -> bool:
        """Return whether `oldest` must be written or discarded without waiting for an event."""
        age_s = self.pending_frames[-1].capture.timestamp_s - oldest.capture.timestamp_s
        lacks_headroom = self._settings.frames == "all" and not self._has_headroom(
            oldest, _STALL_HEADROOM_FRACTION
        )
        return lacks_headroom or age_s > self._settings.before_s

    def _has_headroom(self, measurement: SeamMeasurement, fraction: float) -> bool:
        """Return whether the frame survives writes of another `fraction` of the ring buffer."""
        ring = self._shared_state.camera.frames
        frame_ref = measurement.capture.frame_ref
        headroom_bytes = int(fraction * ring.size_bytes)
        return ring.contains(frame_ref._replace(start=frame_ref.start - headroom_bytes))

    def _fits_in_file(self, size_bytes: int) -> bool:
        return self.writer.size_bytes + size_bytes <= MAX_CAUSE_FRACTION * self._max_bytes

    def _write_frame(self, oldest: SeamMeasurement, now_s: float, is_final: bool) -> bool:
        """Write the oldest pending frame, or count it as missed.

        Returns False if it stays pending, to be retried after a disk error.
        """
        ring = self._shared_state.camera.frames
        frame_ref, window = oldest.capture.frame_ref, self._open_window
        max_segment_bytes = min(_MAX_SEGMENT_FRACTION * self._max_bytes, _MAX_SEGMENT_BYTES)
        if not window and self.writer.size_bytes >= max_segment_bytes:
            self._close_file(now_s)

        pixels = ring.get_view(frame_ref)
        is_written = False
        if self._fits_in_file(pixels.nbytes) and self._has_headroom(
            oldest, OVERWRITE_MARGIN_FRACTION
        ):
            record = codec.encode_frame(oldest, pixels)
            is_written = self._write_records([record], now_s, partial(ring.contains, frame_ref))
            if self.writer.is_backing_off(now_s) and not is_final:
                return False

        self.pending_frames.popleft()
        if not is_written:
            self.missed_count += 1
            return True
        if window and self.frame_count == self._frame_count_at_open:
            self.pre_event_s = max(window.first_event.time_s - oldest.capture.timestamp_s, 0.0)
        self.frame_count += 1
        return True

    def _open_clip(self, window: ClipWindow, now_s: float) -> None:
        """Make `window` the open clip, and write its pending events."""
        if window is not self._open_window:
            self._close_file(now_s)
            self._open_window = window
        while window.pending_events:
            time_s, cause, defect = window.pending_events[0]
            records = [codec.encode_event(cause, time_s, has_clip=True)]
            if defect:
                records.append(codec.encode_defect(defect))
            if not self._write_records(records, now_s):
                return
            del window.pending_events[0]
            if defect:
                self._write_inspection_frames(defect.time_s, now_s)

    def _write_inspection_frames(self, defect_time_s: float, now_s: float) -> None:
        """Write the buffered inspection frames nearest to `defect_time_s`, in capture order."""
        ring = self._shared_state.inspection_camera.frames
        nearest = sorted(
            (capture for capture in self.inspection_captures if ring.contains(capture.frame_ref)),
            key=lambda capture: abs(capture.timestamp_s - defect_time_s),
        )
        for capture in sorted(nearest[:_INSPECTION_FRAMES_PER_ALARM]):
            self.inspection_captures.remove(capture)
            pixels = ring.get_view(capture.frame_ref)
            if self._fits_in_file(pixels.nbytes):
                record = codec.encode_inspection_frame(pixels, capture.timestamp_s)
                self._write_records([record], now_s, partial(ring.contains, capture.frame_ref))

    def _close_file(self, now_s: float) -> None:
        """Write a clip's robot states and any file's footer, and close the file."""
        if self.writer.size_bytes:
            states = []
            if window := self._open_window:
                self.clip_count += 1
                states = [
                    state
                    for state in self.robot_states
                    if window.start_s <= state.time_s <= window.end_s
                ]
            footer = codec.encode_footer(
                frame_count=self.frame_count - self._frame_count_at_open,
                missed_count=self.missed_count - self._missed_count_at_open,
            )
            self._write_records([*codec.encode_robot_states(states), footer], now_s)
        self.writer.close()
        self.writer.error_message = ""  # No write is pending, so the error no longer applies.
        self._open_window = None
        self._frame_count_at_open = self.frame_count
        self._missed_count_at_open = self.missed_count

    def _write_records(
        self,
        records: list[RawRecord],
        now_s: float,
        is_data_intact: Callable[[], bool] = lambda: True,
    ) -> bool:
        content_type = self._open_window.first_event.cause if self._open_window else "frames"
        return self.writer.write_records(content_type, records, now_s, is_data_intact)
