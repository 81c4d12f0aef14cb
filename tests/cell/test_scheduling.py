"""The duty cycle limit of the real-time tracking loop."""

import pytest

from weldsight.cell.scheduling import DutyCycleLimiter

ITERATION_COUNT = 1000
WORK_S = 0.003


@pytest.mark.parametrize(("idle_s", "expected_sleep_ratio"), [(0.001, 0), (0, 0.08)])
def test_limiter_sleeps_only_if_loop_never_idles(idle_s, expected_sleep_ratio):
    limiter, now_s, sleeps_s = DutyCycleLimiter(0.0), 0.0, []
    for _ in range(ITERATION_COUNT):
        start_s = now_s + idle_s
        end_s = start_s + WORK_S
        sleeps_s.append(limiter.compute_sleep_s(start_s, end_s))
        now_s = end_s + sleeps_s[-1]
    sleep_ratio = sum(sleeps_s[1:]) / (ITERATION_COUNT * WORK_S)
    assert sleep_ratio == pytest.approx(expected_sleep_ratio, abs=1e-3)
    assert max(sleeps_s) < 0.001
