"""The recorder process. It only reads the shared state, so a disk error cannot affect the robot."""

import errno
import signal
import time
from collections.abc import Callable

from weldsight.cell.context import CellContext
from weldsight.cell.ipc.messages import SeamMeasurement, WorkerHealth
from weldsight.cell.ipc.shared_state import HEALTH_REPORT_INTERVAL_S, HealthReporter
from weldsight.cell.recording.clip_writer import ClipWriter
from weldsight.cell.recording.codec import encode_event
from weldsight.cell.recording.log_writer import LogWriter
from weldsight.cell.recording.metadata import collect_metadata
from weldsight.cell.recording.settings import RecordingSettings
from weldsight.cell.recording.storage import RecordingStorage
from weldsight.cell.recording.triggers import TriggerDetector, TriggerEvent
from weldsight.cell.recording.writer import RecordWriter

_POLL_INTERVAL_S = 0.05
_POLL_TIMEOUT_S = 0.25  # For writing frames in one poll; half of the health report interval.
_CLOSE_TIMEOUT_S = 5.0  # For writing frames at shutdown; half of the supervisor's stop timeout.
_DATA_RATE_WINDOW_S = 1.0


class Recorder:
    """Writes the log and the clips of a running cell."""

    def __init__(self, context: CellContext, settings: RecordingSettings) -> None:
        shared_state = context.shared_state
        storage = RecordingStorage(settings)
        metadata = collect_metadata(context.settings.tracking, context.rig, context.settings.jobs)
        try:
            storage.acquire_lock()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # A full disk may be temporary.
                raise
        self._shared_state = shared_state
        self._settings = settings
        self._storage = storage
        self._log = LogWriter(shared_state, storage, RecordWriter(storage, metadata))
        self._clips = ClipWriter(settings, shared_state, RecordWriter(storage, metadata))
        self._trigger_detector = TriggerDetector(shared_state.max_age_s)
        self._event_count = 0
        self._inspection_read_position = 0
        self._rate_window_start: SeamMeasurement | None = None
        self._capacity_errors: list[str] = []

    def poll(self, now_s: float, should_continue: Callable[[], bool] = lambda: True) -> None:
        """Read new messages, and write what is due while `should_continue` returns True."""
        self._read_messages(now_s)
        self._log.flush_if_due(now_s)
        self._clips.write_due_frames(now_s, should_continue)

    def close(self, now_s: float, should_continue: Callable[[], bool] = lambda: True) -> None:
        """Write what is pending while `should_continue` returns True, and close all files."""
        self._read_messages(now_s, is_final=True)
        self._log.close(now_s)
        self._clips.write_due_frames(now_s, should_continue, is_final=True)
        self._clips.close(now_s)
        self._storage.release_lock()

    @property
    def health(self) -> WorkerHealth:
        """The recorder's state, warnings and counters."""
        log, clips = self._log, self._clips
        metrics: dict[str, int | float | str] = {
            "events": self._event_count,
            "clips": clips.clip_count,
            "frames": clips.frame_count,
            "missed": clips.missed_count,
            "unlogged": log.lost_row_count,
            "used_gb": round(self._storage.used_bytes / 1e9, 3),
        }
        if clips.pre_event_s is not None:
            metrics["before_kept_s"] = round(clips.pre_event_s, 3)
        if error_message := log.writer.error_message or clips.writer.error_message:
            return WorkerHealth("fault", error_message, metrics)

        # These warnings have no counts, because the cell prints a message whenever it changes.
        warnings = []
        if clips.missed_count:
            warnings.append("Some frames were not recorded.")
        if log.lost_row_count:
            warnings.append("Some rows are missing from the log.")
        if self._storage.is_limited_by_disk:
            warnings.append("The disk has less space than max_gb, so old files are deleted early.")
        warnings += [error[0].upper() + error[1:] for error in self._capacity_errors]
        return WorkerHealth("ok", " ".join(warnings), metrics)

    def _read_messages(self, now_s: float, is_final: bool = False) -> None:
        """Pass new messages to the log and the clip writer, and schedule clips for new events."""
        shared_state, clips = self._shared_state, self._clips
        measurements, robot_states, defects = self._log.read_messages()
        capture_ring = shared_state.inspection_camera.captures
        captures, self._inspection_read_position = capture_ring.read_since(
            self._inspection_read_position
        )
        clips.inspection_captures += captures
        clips.pending_frames += measurements
        clips.robot_states += robot_states

        is_running = shared_state.controls.commands.is_running and not is_final
        events = self._trigger_detector.detect_events(measurements, now_s, is_running)
        events += [TriggerEvent(now_s, "defect", defect) for defect in defects if defect.alarm]
        for event in events:
            self._event_count += 1
            has_clip = clips.scheduler.schedule_event(event)
            self._log.add_event(encode_event(event.cause, event.time_s, has_clip))
        if measurements:
            self._check_data_rate(measurements[-1])

    def _check_data_rate(self, newest: SeamMeasurement) -> None:
        """Warn of settings that are too small for the measured data rate, before any clip."""
        start = self._rate_window_start = self._rate_window_start or newest
        elapsed_s = newest.capture.timestamp_s - start.capture.timestamp_s
        if elapsed_s >= _DATA_RATE_WINDOW_S:
            self._rate_window_start = newest
            received_bytes = newest.capture.frame_ref.start - start.capture.frame_ref.start
            memory_mb = self._shared_state.camera.frames.size_bytes / 1e6
            settings = self._settings.model_copy(update={"memory_mb": memory_mb})
            errors = settings.list_capacity_errors(received_bytes / elapsed_s)
            # The numbers in the messages fluctuate with the rate, so compare only the count.
            if len(errors) != len(self._capacity_errors):
                self._capacity_errors = errors


def run_recorder(context: CellContext, report_health: HealthReporter) -> None:
    """Run the recorder process until it receives SIGTERM."""
    assert context.settings.recording
    recorder = Recorder(context, context.settings.recording)

    def publish_health() -> None:
        health = recorder.health
        report_health(health.state, health.message, **health.metrics)

    # Defer the signal: SystemExit during a write would duplicate a frame or lose rows.
    received_signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: received_signals.append(number))
    next_report_s = 0.0
    while not received_signals:
        now_s = time.monotonic()
        recorder.poll(now_s, _start_timeout(_POLL_TIMEOUT_S))
        if now_s >= next_report_s:
            next_report_s = now_s + HEALTH_REPORT_INTERVAL_S
            publish_health()
        time.sleep(max(now_s + _POLL_INTERVAL_S - time.monotonic(), 0))
    recorder.close(time.monotonic(), _start_timeout(_CLOSE_TIMEOUT_S))
    publish_health()


def _start_timeout(timeout_s: float) -> Callable[[], bool]:
    """Return a predicate that is true for the next `timeout_s` seconds."""
    deadline_s = time.monotonic() + timeout_s
    return lambda: time.monotonic() < deadline_s
