"""The motion limiter's bounds, step response and tracking."""

import math

import numpy as np
import pytest
from rsi_harness import compute_peak_derivative

from weldsight.guidance.motion_limiter import (
    SMOOTHING_S,
    CorrectionTarget,
    MotionLimiter,
    MotionLimits,
)

parametrize_cycles = pytest.mark.parametrize("cycle_s", [0.002, 0.004, 0.012])
parametrize_limits = pytest.mark.parametrize(
    "limits", [MotionLimits(), MotionLimits(25, 250, 5000), MotionLimits(2, 250, 50)]
)


def generate_targets(rng, limits, cycle_s):
    """Yield steps, ramps and dropouts, inside and beyond the length limit."""
    for _ in range(25):
        position_mm = rng.normal(0, limits.max_correction_mm, 3)
        velocity_mm_per_s = rng.normal(0, limits.max_speed_mm_per_s, 3) * rng.choice([0, 0.3, 2])
        is_known = rng.random() < 0.8
        for _ in range(1 + round(rng.exponential(0.1) / cycle_s)):
            position_mm = position_mm + velocity_mm_per_s * cycle_s
            target = CorrectionTarget(
                tuple(position_mm.tolist()), tuple(velocity_mm_per_s.tolist())
            )
            yield target if is_known else None


def assert_within_limits(positions_mm, limits, cycle_s):
    bounds = (
        limits.max_correction_mm,
        limits.max_rate_mm_per_s,
        limits.max_acceleration_mm_per_s2,
        2 * limits.max_acceleration_mm_per_s2 / SMOOTHING_S,
    )
    for order, bound in enumerate(bounds):
        peak = compute_peak_derivative([(0, 0, 0)] * 3 + positions_mm, cycle_s, order)
        assert peak <= bound * (1 + 1e-6), order


@parametrize_cycles
@parametrize_limits
def test_no_target_sequence_exceeds_a_limit(limits, cycle_s):
    limiter, rng = MotionLimiter(limits, cycle_s), np.random.default_rng(0)
    positions_mm = [limiter.advance(target) for target in generate_targets(rng, limits, cycle_s)]
    assert_within_limits(positions_mm, limits, cycle_s)


@parametrize_cycles
@parametrize_limits
@pytest.mark.parametrize("length_ratio", [1e-4, 0.3, 1, 4])
def test_step_response_settles_without_overshoot(limits, cycle_s, length_ratio):
    limiter, direction = MotionLimiter(limits, cycle_s), np.array([2, -1, 2]) / 3
    target = CorrectionTarget(tuple(direction * length_ratio * limits.max_correction_mm))
    positions_mm = [limiter.advance(target) for _ in range(math.ceil(limits.settling_s / cycle_s))]
    expected_mm = direction * min(length_ratio, 1) * limits.max_correction_mm
    assert positions_mm[-1] == pytest.approx(expected_mm, abs=1e-6)
    assert np.diff(positions_mm @ direction).min() > -1e-9


@parametrize_cycles
def test_ramp_is_followed_without_lag_and_stops_at_the_length_limit(cycle_s):
    limiter, times_s = MotionLimiter(MotionLimits(), cycle_s), np.arange(0, 1, cycle_s)
    positions_mm = [
        limiter.advance(CorrectionTarget((10 * time_s, 0, 0), (10, 0, 0))) for time_s in times_s
    ]
    is_steady = (times_s > 0.15) & (times_s < 0.45)
    assert np.array(positions_mm)[is_steady, 0] == pytest.approx(10 * times_s[is_steady], abs=1e-6)
    assert positions_mm[-1] == pytest.approx((5, 0, 0), abs=1e-6)
    assert_within_limits(positions_mm, MotionLimits(), cycle_s)


def test_target_beyond_the_length_limit_is_followed_along_it():
    limiter = MotionLimiter(MotionLimits(), 0.004)
    for angle in np.arange(0, 4, 0.008):  # 2 rad/s
        cosine, sine = math.cos(angle), math.sin(angle)
        position_mm = limiter.advance(
            CorrectionTarget((8 * cosine, 8 * sine, 0), (-16 * sine, 16 * cosine, 0))
        )
    assert position_mm == pytest.approx((5 * cosine, 5 * sine, 0), abs=0.01)


def test_position_beyond_the_length_limit_returns_inside_it():
    limiter = MotionLimiter(MotionLimits(), 0.004)
    limiter.reset((7.0, 0.0, 0.0))
    assert limiter.advance(None) == (7, 0, 0)
    positions_mm = [limiter.advance(CorrectionTarget((9.0, 0.0, 0.0))) for _ in range(60)]
    assert positions_mm[-1] == pytest.approx((5, 0, 0))
