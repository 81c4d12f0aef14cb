"""Conversion of camera timestamps to the host's clock."""

import numpy as np
import pytest

from weldsight.cell.sources.clock_sync import CameraClock

WALL_OFFSET_S = 1.7e9


@pytest.fixture(params=[WALL_OFFSET_S, 0.0], ids=["wall clock", "monotonic clock"])
def estimate_time_s(request):
    """A function that feeds one `CameraClock`, for each system clock that Aravis may use."""
    clock = CameraClock()

    def estimate(camera_time_s, arrival_time_s, wall_step_s=0.0):
        now_s = arrival_time_s + 0.002
        return clock.estimate_send_time_s(
            camera_time_s=camera_time_s,
            system_time_s=arrival_time_s + request.param,
            wall_now_s=now_s + WALL_OFFSET_S + wall_step_s,
            now_s=now_s,
        )

    return estimate


@pytest.mark.parametrize("drift", [-100e-6, 0, 100e-6])
def test_send_time_excludes_transit_delay(estimate_time_s, drift):
    expected_s = 50 + np.arange(6000) / 100
    delays_s = np.random.default_rng(0).exponential(0.001, len(expected_s))
    delays_s[3000:3050] += np.linspace(0.5, 0, 50)  # The process stalls, then drains its socket.
    actual_s = [
        estimate_time_s(7 + time_s * (1 + drift), time_s + delay_s)
        for time_s, delay_s in zip(expected_s, delays_s, strict=True)
    ]
    assert actual_s[50:] == pytest.approx(expected_s[50:], abs=0.0006)


@pytest.mark.parametrize(
    "camera_times_s",
    [(0, 0, 0), (99.0, 0.0, 0.01), (5.0, 900.0, 900.01)],
    ids=["stopped", "wrapped", "stepped"],
)
def test_invalid_camera_clock_falls_back_to_arrival_time(estimate_time_s, camera_times_s):
    arrival_times_s = [10.0, 10.01, 10.02]
    actual_s = list(map(estimate_time_s, camera_times_s, arrival_times_s, strict=True))
    assert actual_s == pytest.approx(arrival_times_s, abs=1e-5)


@pytest.mark.parametrize("wall_step_s", [-3600, 0.5])
def test_wall_clock_step_does_not_shift_send_time(estimate_time_s, wall_step_s):
    estimate_time_s(1.0, 10.0)
    assert estimate_time_s(1.01, 10.01, wall_step_s) == pytest.approx(10.01, abs=1e-5)
