"""Frame rate, latency and status counts of the tracker's measurements, in bounded memory."""

import math
from collections import Counter, deque
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

import numpy as np

from weldsight.cell.ipc.messages import SeamMeasurement
from weldsight.seam.result import Cause, list_cause_counts

CellStatus = Literal["tracking", "coasting", "lost", "stopped"]

_LATENCY_QUANTILES = (0.5, 0.99)
_MAX_WINDOW_SAMPLES = 1 << 15
# A logarithmic histogram from 1 microsecond to over an hour.
_MIN_LATENCY_MS = 1e-3
_BIN_GROWTH_FACTOR = 1.01
_BIN_COUNT = 2240


class TrackingMetrics(NamedTuple):
    """Statistics of a series of measurements. The field names are documented JSON keys.

    Latency is the time from a frame's arrival until its measurement is published. It excludes
    frames that arrive while tracking is stopped. A value is None without enough measurements.
    """

    frames: int
    frames_per_s: float | None
    dropped: int | None  # Since the cell started.
    latency_median_ms: float | None
    latency_p99_ms: float | None
    statuses: dict[CellStatus, int]
    causes: dict[Cause, int]  # Of the processed frames without a measured point.


class _Sample(NamedTuple):
    heartbeat: int
    publish_time_s: float
    latency_ms: float
    status: CellStatus
    cause: Cause | None

    @classmethod
    def from_measurement(cls, measurement: SeamMeasurement) -> _Sample:
        """Extract the values that the metrics need."""
        latency_ms = 1000 * (measurement.publish_time_s - measurement.capture.arrival_time_s)
        is_running = measurement.commands.is_running
        status: CellStatus = measurement.outputs.status if is_running else "stopped"
        return cls(
            measurement.heartbeat,
            measurement.publish_time_s,
            latency_ms,
            status,
            measurement.outputs.cause,
        )


class WindowedMetrics:
    """Exact metrics over a sliding window of `window_s`."""

    def __init__(self, window_s: float = 5.0) -> None:
        self.window_s = window_s
        self._samples = deque[_Sample](maxlen=_MAX_WINDOW_SAMPLES)
        self._dropped_count: int | None = None

    def add_measurements(self, measurements: Iterable[SeamMeasurement]) -> None:
        """Add measurements, oldest first."""
        for measurement in measurements:
            self._samples.append(_Sample.from_measurement(measurement))
            self._dropped_count = measurement.dropped_count

    def compute_metrics(self, now_s: float) -> TrackingMetrics:
        """Return the metrics of the window that ends at `now_s`, and discard older samples."""
        samples = self._samples
        while samples and samples[0].publish_time_s < now_s - self.window_s:
            samples.popleft()

        frames_per_s = None
        if samples:
            # The interval extends to `now_s`, so that the rate falls when frames stop.
            end_s = max(now_s, samples[-1].publish_time_s)
            frames_per_s = _compute_frame_rate(samples[0], samples[-1], end_s)

        median_ms = p99_ms = None
        latencies_ms = sorted(sample.latency_ms for sample in samples if sample.status != "stopped")
        if latencies_ms:
            median_ms, p99_ms = (
                latencies_ms[math.ceil(quantile * len(latencies_ms)) - 1]
                for quantile in _LATENCY_QUANTILES
            )
        return TrackingMetrics(
            frames=len(samples),
            frames_per_s=frames_per_s,
            dropped=self._dropped_count,
            latency_median_ms=median_ms,
            latency_p99_ms=p99_ms,
            statuses=_fill_status_counts(Counter(sample.status for sample in samples)),
            causes=list_cause_counts(Counter(sample.cause for sample in samples)),
        )


class CumulativeMetrics:
    """Metrics of a whole run. Latencies come from a histogram, and are rounded up by at most 1%."""

    def __init__(self) -> None:
        self._latency_histogram = np.zeros(_BIN_COUNT, np.int64)
        self._status_counts = Counter[CellStatus]()
        self._cause_counts = Counter[Cause | None]()
        self._first: _Sample | None = None
        self._last: _Sample | None = None
        self._dropped_count: int | None = None

    def add_measurements(self, measurements: Iterable[SeamMeasurement]) -> None:
        """Add measurements, oldest first."""
        for measurement in measurements:
            sample = _Sample.from_measurement(measurement)
            self._first = self._first or sample
            self._last = sample
            self._dropped_count = measurement.dropped_count
            self._status_counts[sample.status] += 1
            self._cause_counts[sample.cause] += 1
            if sample.status != "stopped":
                exponent = math.log(max(sample.latency_ms / _MIN_LATENCY_MS, 1), _BIN_GROWTH_FACTOR)
                self._latency_histogram[min(math.ceil(exponent), _BIN_COUNT - 1)] += 1

    def compute_metrics(self) -> TrackingMetrics:
        """Return the metrics of all measurements so far."""
        frames_per_s = None
        if self._first and self._last:
            frames_per_s = _compute_frame_rate(self._first, self._last, self._last.publish_time_s)

        median_ms = p99_ms = None
        cumulative_counts = self._latency_histogram.cumsum()
        if total_count := cumulative_counts[-1]:
            median_ms, p99_ms = (
                _MIN_LATENCY_MS
                * _BIN_GROWTH_FACTOR ** int(cumulative_counts.searchsorted(quantile * total_count))
                for quantile in _LATENCY_QUANTILES
            )
        return TrackingMetrics(
            frames=self._status_counts.total(),
            frames_per_s=frames_per_s,
            dropped=self._dropped_count,
            latency_median_ms=median_ms,
            latency_p99_ms=p99_ms,
            statuses=_fill_status_counts(self._status_counts),
            causes=list_cause_counts(self._cause_counts),
        )


def _compute_frame_rate(first: _Sample, last: _Sample, end_s: float) -> float | None:
    """Return frames per second. It counts heartbeats, so unread measurements are included."""
    frame_count = last.heartbeat - first.heartbeat
    duration_s = end_s - first.publish_time_s
    return frame_count / duration_s if frame_count and duration_s > 0 else None


def _fill_status_counts(counts: Counter[CellStatus]) -> dict[CellStatus, int]:
    """Return a count for every status, including zeros."""
    return {status: counts[status] for status in get_args(CellStatus)}
