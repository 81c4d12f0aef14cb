"""The corrections' dynamics, program stops and following faults, against the mock controller."""

import math
import re

import numpy as np
import pytest
from rsi_harness import RsiHarness, compute_peak_derivative, parametrize_cycles, parametrize_modes

parametrize_lag_models = pytest.mark.parametrize(
    ("cycle_ms", "lag"), [(4, {"dead_time_s": 0.032}), (12, {"servo_s": 0.03})]
)
FAST_LIMITS = {"max_rate_mm_per_s": 250, "max_correction_mm": 25}


def make_linear_path(speed_mm_per_s, end_mm=math.inf):
    return lambda time_s: (0, min(speed_mm_per_s * time_s, end_mm), 0)


def run_with_false_position(harness, duration_s, edit_position):
    """Run with `edit_position(actual_mm)` as the position that the controller reports."""

    def edit_datagram(datagram):
        position_mm = tuple(edit_position(harness.robot.actual[:3]))
        attributes = b'RIst X="%.4f" Y="%.4f" Z="%.4f"' % position_mm
        return re.sub(rb'RIst X="\S+" Y="\S+" Z="\S+"', attributes, datagram)

    return harness.run_for(duration_s, edit=edit_datagram)


@parametrize_modes
@parametrize_cycles
@pytest.mark.parametrize("acceleration", [100, 500, 5000])
def test_acceleration_setting_bounds_the_approach(mode, cycle_ms, acceleration):
    harness = RsiHarness(mode, cycle_ms=cycle_ms, max_acceleration_mm_per_s2=acceleration)
    harness.run_for(0.7).assert_smooth_motion()
    corrections_mm = harness.robot.corrections_mm
    assert compute_peak_derivative(corrections_mm, cycle_ms / 1000, 2) > 0.2 * acceleration
    assert np.max(corrections_mm, axis=0)[0] == pytest.approx(3, abs=1e-4)


@parametrize_lag_models
@pytest.mark.parametrize(
    ("mode", "speed_mm_per_s", "stop_after_s", "limits"),
    [
        ("absolute", 100, 0.0, {}),
        ("relative", 100, 0.05, {}),
        ("absolute", 20, 0.1, {}),
        ("relative", 240, 0.15, {}),
        ("relative", 100, 0.2, FAST_LIMITS),
        ("absolute", 240, 0.1, FAST_LIMITS | {"max_acceleration_mm_per_s2": 2500}),
        ("absolute", 100, 0.2, {"max_acceleration_mm_per_s2": 50}),
    ],
)
def test_stopped_program_leaves_no_pending_correction(
    cycle_ms, lag, mode, speed_mm_per_s, stop_after_s, limits
):
    offset_mm = 0.9 * limits.get("max_correction_mm", 5)
    harness = RsiHarness(
        mode,
        seam=lambda y_mm: (offset_mm, y_mm, -1),
        robot_options={"path": make_linear_path(speed_mm_per_s), **lag},
        cycle_ms=cycle_ms,
        **limits,
    )
    harness.run_until_steered().run_for(stop_after_s)
    harness.robot.is_stopped = True
    assert abs(harness.robot.correction_mm[0] - offset_mm) > 0.3
    harness.run_for(0.28)
    for _ in range(400 // cycle_ms):
        assert harness.run_cycles(1).robot.pending_mm < 0.3
        assert harness.get_health() == ("ok", "")
    assert harness.robot.pending_mm < 0.06
    harness.robot.is_stopped = False
    assert harness.run_cycles(1).get_channels("Steered") == [1]
    assert harness.run_for(harness.settings.motion_limits.settling_s).is_on_seam(offset_mm)
    harness.assert_smooth_motion()


@parametrize_cycles
@pytest.mark.parametrize("stop_ramp_s", [0.1, 0.6])
def test_correction_ignored_during_the_stop_ramp_is_retracted(cycle_ms, stop_ramp_s):
    robot_options = {"servo_s": 0.03, "stop_ramp_s": stop_ramp_s}
    harness = RsiHarness("absolute", robot_options=robot_options, cycle_ms=cycle_ms)
    harness.run_until_steered().run_for(0.05)
    harness.robot.is_stopped = True
    assert harness.run_for(stop_ramp_s + 0.4).robot.pending_mm < 0.06
    harness.assert_smooth_motion()


def test_program_stop_is_handled_while_the_cell_is_stopped():
    harness = RsiHarness("absolute", robot_options={"servo_s": 0.03})
    harness.run_until_steered().run_for(0.08)
    harness.shared_state.controls.set_running(False)
    harness.robot.is_stopped = True
    assert harness.run_for(0.4).robot.pending_mm < 0.06


@parametrize_lag_models
@pytest.mark.parametrize("end_mm", [12, 18])
def test_waiting_program_is_steered_onto_the_seam(cycle_ms, lag, end_mm):
    robot_options = {"path": make_linear_path(100, end_mm), **lag}
    harness = RsiHarness("absolute", robot_options=robot_options, cycle_ms=cycle_ms).run_for(2)
    assert harness.is_on_seam()
    lateral_mm = np.array(harness.robot.corrections_mm)[:, 0]
    retractions_mm = np.maximum.accumulate(lateral_mm) - lateral_mm
    assert retractions_mm.max() < 0.05
    harness.assert_smooth_motion()


@pytest.mark.parametrize("bias_mm", [-0.15, 0.15, 3])
def test_position_bias_at_standstill_is_not_integrated(bias_mm):
    robot_options = {"path": make_linear_path(100, 45), "servo_s": 0.03}
    harness = RsiHarness("absolute", robot_options=robot_options).run_for(0.45)
    run_with_false_position(harness, 1, lambda actual_mm: np.add(actual_mm, (bias_mm, 0, 0)))
    assert harness.is_on_seam(tolerance_mm=0.16)


@parametrize_cycles
@pytest.mark.parametrize("speed_mm_per_s", [20, 100])
def test_robot_that_stalls_along_the_path_is_a_fault(cycle_ms, speed_mm_per_s):
    robot_options = {"path": make_linear_path(speed_mm_per_s), "servo_s": 0.03}
    harness = RsiHarness("absolute", robot_options=robot_options, cycle_ms=cycle_ms).run_for(1)
    stalled_mm = harness.robot.actual[:3]
    assert run_with_false_position(harness, 0.4, lambda _: stalled_mm).get_health() == ("ok", "")
    state, message = run_with_false_position(harness, 0.2, lambda _: stalled_mm).get_health()
    assert state == "fault"
    assert "does not follow" in message
    assert harness.get_channels("Steered") == [0]
    harness.robot.is_stopped = True
    assert run_with_false_position(harness, 0.2, lambda _: stalled_mm).get_health()[0] == "fault"
    assert harness.run_cycles(2).get_health() == ("ok", "")


@pytest.mark.parametrize("offset_mm", [-4, 2])
def test_constant_offset_along_the_path_is_a_fault(offset_mm):
    harness = RsiHarness("absolute", robot_options={"path": make_linear_path(20)})
    run_with_false_position(harness, 0.5, lambda actual_mm: np.add(actual_mm, (0, offset_mm, 0)))
    assert harness.get_health()[0] == "fault"


@parametrize_cycles
@pytest.mark.parametrize(
    ("dead_time_s", "max_lag_ms", "expected_state"),
    [(0.036, 100, "ok"), (0.144, 100, "fault"), (0.144, 150, "ok")],
)
def test_lag_on_a_tight_circle_is_a_fault_only_beyond_max_lag(
    cycle_ms, dead_time_s, max_lag_ms, expected_state
):
    def get_position(time_s):  # 240 mm/s
        return 30 * math.cos(8 * time_s), 30 * math.sin(8 * time_s), 0

    robot_options = {"path": get_position, "dead_time_s": dead_time_s}
    harness = RsiHarness(
        "absolute", robot_options=robot_options, cycle_ms=cycle_ms, max_lag_ms=max_lag_ms
    )
    assert harness.run_for(0.8, status=None).get_health()[0] == expected_state
