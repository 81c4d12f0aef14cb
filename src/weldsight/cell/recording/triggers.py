"""Detection of the events that trigger a clip, and scheduling of the clips' time windows."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from weldsight.cell.ipc.messages import DefectMessage, SeamMeasurement
from weldsight.cell.recording.schema import EventCause
from weldsight.cell.recording.settings import RecordingSettings

_MIN_FRAME_TIMEOUT_S = 0.5  # Time without a measurement that is a `no-frames` event; empirical.


class TriggerEvent(NamedTuple):
    """An event that requests a clip. `defect` is set only if the cause is "defect"."""

    time_s: float
    cause: EventCause
    defect: DefectMessage | None = None


class TriggerDetector:
    """Edge-triggered detection of seam losses and frame timeouts: a lasting fault is one event."""

    def __init__(self, max_age_s: float) -> None:
        self._frame_timeout_s = max(max_age_s, _MIN_FRAME_TIMEOUT_S)
        self._previous: SeamMeasurement | None = None
        self._has_timed_out = False

    def detect_events(
        self, measurements: list[SeamMeasurement], now_s: float, is_running: bool
    ) -> list[TriggerEvent]:
        """Return the events since the last call, given the measurements since then."""
        events = []
        for measurement in measurements:
            previous, timestamp_s = self._previous, measurement.capture.timestamp_s
            if (
                previous
                and previous.commands == measurement.commands
                and previous.commands.is_running
            ):
                # A gap in the heartbeats means that the recorder stalled, not the camera.
                if measurement.heartbeat == previous.heartbeat + 1:
                    events += self._detect_timeout(previous, timestamp_s)
                if measurement.outputs.status == "lost" and previous.outputs.status != "lost":
                    events.append(TriggerEvent(timestamp_s, "lost"))
            self._previous = measurement
            self._has_timed_out = False
        if self._previous and self._previous.commands.is_running and is_running:
            events += self._detect_timeout(self._previous, now_s)
        return events

    def _detect_timeout(self, previous: SeamMeasurement, time_s: float) -> list[TriggerEvent]:
        if self._has_timed_out or time_s - previous.publish_time_s <= self._frame_timeout_s:
            return []
        self._has_timed_out = True
        return [TriggerEvent(previous.capture.timestamp_s, "no-frames")]


@dataclass
class ClipWindow:
    """The time interval of one clip."""

    start_s: float
    end_s: float
    first_event: TriggerEvent
    pending_events: list[TriggerEvent] = field(default_factory=list)  # Not yet written.


@dataclass
class _EventBurst:
    """Events of one cause that are less than `calm_s` apart."""

    last_event_s: float = -math.inf
    recorded_s: float = 0.0


class ClipScheduler:
    """Merges events into disjoint clip windows, with a rate limit for each cause."""

    def __init__(self, settings: RecordingSettings) -> None:
        self.windows: list[ClipWindow] = []  # Not yet written, oldest first.
        self._settings = settings
        self._bursts: defaultdict[EventCause, _EventBurst] = defaultdict(_EventBurst)

    def schedule_event(self, event: TriggerEvent) -> bool:
        """Add `event` to a window, or return False if its burst has used up `longest_s`."""
        settings, burst = self._settings, self._bursts[event.cause]
        interval_s = event.time_s - burst.last_event_s
        burst.last_event_s = event.time_s
        if interval_s >= settings.calm_s:
            burst.recorded_s = 0.0
        if burst.recorded_s >= settings.longest_s:
            return False
        burst.recorded_s += min(interval_s, settings.before_s + settings.after_s)

        start_s, end_s = event.time_s - settings.before_s, event.time_s + settings.after_s
        if not self.windows or self.windows[-1].end_s < start_s:
            self.windows.append(ClipWindow(start_s, end_s, event))
        window = self.windows[-1]
        window.start_s = min(window.start_s, start_s)
        window.end_s = max(window.end_s, end_s)
        window.pending_events.append(event)
        return True
