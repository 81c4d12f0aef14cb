"""Windowed and cumulative metrics of the tracker's measurements."""

import pickle

import numpy as np
import pytest
from cell_helpers import DUMMY_FRAME_REF
from hypothesis import given
from hypothesis import strategies as st

from weldsight.cell.ipc.messages import CaptureMetadata, Commands, SeamMeasurement, TrackerOutputs
from weldsight.cell.metrics import CumulativeMetrics, WindowedMetrics


def make_measurement(
    heartbeat, time_s, latency_ms=2.0, status="tracking", is_running=True, dropped_count=0
):
    arrival_time_s = time_s - latency_ms / 1000
    return SeamMeasurement(
        heartbeat=heartbeat,
        capture=CaptureMetadata(DUMMY_FRAME_REF, arrival_time_s - 0.01, arrival_time_s, 0),
        publish_time_s=time_s,
        dropped_count=dropped_count,
        commands=Commands(is_running, "auto", weld_id=0),
        base_from_tool=None,
        tracker_state=b"",
        coverage=1.0,
        outputs=TrackerOutputs(status),
    )


def compute_both_metrics(measurements, now_s):
    """Return the windowed and the cumulative metrics of `measurements`."""
    windowed, cumulative = WindowedMetrics(), CumulativeMetrics()
    windowed.add_measurements(measurements)
    cumulative.add_measurements(measurements)
    return windowed.compute_metrics(now_s), cumulative.compute_metrics()


def get_latencies_ms(metrics):
    return metrics.latency_median_ms, metrics.latency_p99_ms


def test_metrics_are_none_without_enough_measurements():
    for metrics in compute_both_metrics([], now_s=10):
        assert (metrics.frames, metrics.frames_per_s, metrics.dropped) == (0, None, None)
        assert get_latencies_ms(metrics) == (None, None)
    for metrics in compute_both_metrics([make_measurement(1, 9)], now_s=10):
        assert metrics.frames_per_s is None


@given(st.lists(st.floats(0.01, 10_000), min_size=1, max_size=300))
def test_windowed_percentiles_are_exact_and_cumulative_ones_round_up(latencies_ms):
    measurements = [make_measurement(index, 20, ms) for index, ms in enumerate(latencies_ms)]
    windowed, cumulative = compute_both_metrics(measurements, now_s=20)
    expected_ms = np.quantile(latencies_ms, (0.5, 0.99), method="inverted_cdf")
    assert get_latencies_ms(windowed) == pytest.approx(expected_ms)
    assert np.divide(get_latencies_ms(cumulative), expected_ms) == pytest.approx(1.005, abs=0.00501)


def test_frame_rate_includes_unread_measurements():
    every_third = [
        make_measurement(index, index / 240, dropped_count=index // 100)
        for index in range(0, 961, 3)
    ]
    for metrics in compute_both_metrics(every_third, now_s=4):
        assert (metrics.frames_per_s, metrics.dropped) == (pytest.approx(240), 9)


def test_windowed_metrics_decay_when_frames_stop():
    windowed = WindowedMetrics(window_s=2)
    windowed.add_measurements(make_measurement(index, index / 100) for index in range(1001))
    assert windowed.compute_metrics(11).frames_per_s == pytest.approx(50)
    expired = windowed.compute_metrics(13)
    assert (expired.frames, expired.frames_per_s, expired.dropped) == (0, None, 0)
    assert get_latencies_ms(expired) == (None, None)


def test_stopped_frames_are_counted_separately_and_excluded_from_latency():
    measurements = [
        *(make_measurement(index, 1, 0.01, "lost", is_running=False) for index in range(5)),
        make_measurement(5, 2, latency_ms=3),
        make_measurement(6, 2, latency_ms=3, status="coasting"),
    ]
    for metrics in compute_both_metrics(measurements, now_s=2):
        assert metrics.statuses == {"tracking": 1, "coasting": 1, "lost": 0, "stopped": 5}
        assert metrics.latency_median_ms == pytest.approx(3, rel=0.01)


def test_cumulative_metrics_accept_any_latency_in_constant_memory():
    cumulative = CumulativeMetrics()
    cumulative.add_measurements(
        make_measurement(index, index, latency_ms) for index, latency_ms in enumerate((0, -1, 1e12))
    )
    initial_bytes = len(pickle.dumps(cumulative))
    cumulative.add_measurements(make_measurement(index, index, index) for index in range(3, 5000))
    assert len(pickle.dumps(cumulative)) < initial_bytes + 16
    assert cumulative.compute_metrics().frames == 5000
