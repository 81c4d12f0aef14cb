"""The RSI session against the mock controller, cycle by cycle on a simulated clock."""

import gc
import math

import numpy as np
import pytest
from rsi_harness import (
    ROBOT_ADDRESS,
    RsiHarness,
    make_shared_state,
    parametrize_cycles,
    parametrize_modes,
)

from weldsight.cell.ipc.messages import DefectMessage
from weldsight.cell.pose_interpolation import interpolate_robot_pose

MAX_STEP_MM = 40 * 0.004 + 2e-6  # The default rate for one cycle, plus the reply's rounding.
parametrize_mode_pairs = pytest.mark.parametrize(
    ("mode", "delay_mode"), [("absolute", "cumulative"), ("relative", "consecutive")]
)


@parametrize_modes
@parametrize_cycles
def test_torch_follows_sinusoidal_seam_without_lag(mode, cycle_ms):
    def get_seam_point(y_mm):
        return 2 * math.sin(y_mm / 40), y_mm, -1.0

    harness = RsiHarness(mode, get_seam_point, cycle_ms=cycle_ms).run_cycles(90)
    for _ in range(100):
        torch_mm = harness.run_cycles(1).robot.actual[:3]
        # A lead or lag of one cycle would give 0.02 mm.
        assert math.dist(torch_mm, get_seam_point(torch_mm[1])) < 0.003
    assert harness.get_channels("Valid", "Steered", "Limited", "Alarm", "Blind") == [1, 1, 0, 0, 0]
    assert math.hypot(*harness.shared_state.robot_states.get_latest().error_mm) < 0.003
    session = harness.session
    assert (session.cycle_count, session.late_count, session.rejected_count) == (190, 0, 0)
    assert harness.get_health() == ("ok", "")


@parametrize_mode_pairs
def test_random_packet_loss_preserves_motion_limits_and_correction_state(mode, delay_mode):
    rng = np.random.default_rng(0)
    harness = RsiHarness(
        mode,
        seam=lambda y_mm: (8 * math.sin(y_mm / 40), y_mm, -1.0),
        robot_options={"servo_s": 0.03, "delay_mode": delay_mode},
    )
    robot = harness.robot
    for _ in range(40):
        harness.run_cycles(1)
        start_index = len(robot.corrections_mm) - 1
        harness.run_cycles(rng.integers(4, 50), rng.choice(["tracking"] * 8 + ["lost", None]))
        harness.assert_smooth_motion(start_index)
        for _ in range(rng.integers(3)):
            harness.run_cycles(rng.choice([1, 1, 2, 9]), drop=rng.choice(["datagram", "reply"]))
    assert 0.5 * MAX_STEP_MM < harness.compute_max_step_mm() <= MAX_STEP_MM
    assert np.linalg.norm(robot.corrections_mm, axis=1).max() == pytest.approx(5, abs=2e-6)
    harness.run_cycles(2)
    published = harness.shared_state.robot_states.get_latest()
    assert published.correction_mm == pytest.approx(robot.correction_mm)
    assert harness.session.late_count == robot.late > 50


@parametrize_mode_pairs
@parametrize_cycles
@pytest.mark.parametrize(
    "drops",
    [
        ["reply", None, "datagram"],
        ["reply", "datagram"],
        ["reply", "reply", None, "datagram", "datagram"],
        ["datagram"],
    ],
)
def test_late_replies_and_lost_datagrams_keep_seam_points(mode, delay_mode, cycle_ms, drops):
    harness = RsiHarness(mode, robot_options={"delay_mode": delay_mode}, cycle_ms=cycle_ms)
    harness.run_until_steered().run_for(0.06)
    # The second pass starts from a cumulative Delay above 0.
    for drop in [*drops, None] * 2:
        harness.run_cycles(1, drop=drop)
    for _ in range(300 // cycle_ms):
        assert harness.run_cycles(1).get_channels("Steered") == [1]
    assert harness.is_on_seam()
    assert harness.session.late_count == harness.robot.late
    assert harness.get_health() == ("ok", "")


@pytest.mark.parametrize("delay_mode", ["cumulative", "consecutive"])
def test_wrong_cycle_is_detected_at_any_delay(delay_mode):
    """A constant Delay of 2 every 12 ms also describes a 4 ms cycle with two datagrams lost."""
    harness = RsiHarness("absolute", robot_options={"cycle_ms": 12, "delay_mode": delay_mode})
    _, message = harness.run_cycles(2, drop="datagram").run_cycles(20).get_health()
    assert "cycle is 12 ms" in message


@parametrize_modes
@pytest.mark.parametrize("drop", ["datagram", "reply"])
@pytest.mark.parametrize("outage_cycle_count", [1, 2, 50, 260])
def test_outage_during_ramp_holds_correction_and_resumes_smoothly(mode, drop, outage_cycle_count):
    harness = RsiHarness(mode).run_cycles(45)
    held_mm = harness.robot.correction_mm
    assert 0.5 < held_mm[0] < 2
    harness.run_cycles(outage_cycle_count, drop=drop)
    assert harness.robot.correction_mm == held_mm
    assert harness.get_channels("Valid", "Steered") == [0, 0]
    assert harness.run_cycles(90).is_on_seam()
    harness.assert_smooth_motion(44 + outage_cycle_count)


@parametrize_mode_pairs
@pytest.mark.parametrize(
    ("pause_s", "lost_count", "ipoc_step_ms"),
    [(0.012, 0, 0), (0.5, 20, 0), (3, 0, 0), pytest.param(60, 0, -4_000_000, id="reboot")],
)
def test_new_rsi_on_clears_correction_and_seam_points(
    mode, delay_mode, pause_s, lost_count, ipoc_step_ms
):
    harness = RsiHarness(mode, robot_options={"delay_mode": delay_mode})
    harness.run_cycles(2, drop="reply").run_cycles(58)
    harness.robot.start_motion(after_s=pause_s)
    harness.robot.ipoc += ipoc_step_ms
    harness.run_cycles(lost_count, drop="datagram").run_cycles(20)
    assert not np.any(harness.robot.corrections_mm[60:])
    assert harness.run_cycles(70).is_on_seam()
    harness.assert_smooth_motion(60)


@parametrize_mode_pairs
@pytest.mark.parametrize("cycle_count", [45, 90])
@pytest.mark.parametrize("published_state", ["current", "one cycle old", "missing"])
def test_process_restart_during_weld_does_not_move_torch(
    mode, delay_mode, cycle_count, published_state
):
    harness = RsiHarness(mode, robot_options={"servo_s": 0.03, "delay_mode": delay_mode})
    robot = harness.run_cycles(cycle_count).robot
    if published_state == "one cycle old":
        datagram = robot.begin_cycle()
        robot.end_cycle(harness.session.handle_datagram(datagram, ROBOT_ADDRESS, robot.time_s))
    if published_state == "missing":
        harness.shared_state = make_shared_state()
    held_mm = harness.run_cycles(60, drop="datagram").robot.correction_mm
    harness.restart_session()
    assert math.dist(harness.run_cycles(20).robot.correction_mm, held_mm) <= MAX_STEP_MM
    assert harness.run_cycles(130).is_on_seam(tolerance_mm=0.005)
    assert harness.compute_max_step_mm() <= MAX_STEP_MM


@parametrize_modes
def test_process_restart_between_welds_starts_from_zero(mode):
    harness = RsiHarness(mode).run_cycles(60)
    harness.robot.start_motion(after_s=2)
    harness.run_cycles(10, drop="datagram").restart_session()
    assert harness.run_cycles(20).robot.correction_mm == (0, 0, 0)
    assert harness.run_cycles(70).is_on_seam()


def test_correction_parallel_to_move_between_welds_is_cleared():
    harness = RsiHarness("absolute").run_cycles(60)
    robot = harness.robot
    robot.start_motion(after_s=5)
    robot.path = lambda time_s: (300.0, 24.0, -100.1)
    datagram = robot.begin_cycle().replace(b'Z="-100.1000"', b'Z="-100.0900"', 1)
    robot.end_cycle(harness.session.handle_datagram(datagram, ROBOT_ADDRESS, robot.time_s))
    assert (robot.correction_mm, robot.late) == ((0, 0, 0), 0)


@pytest.mark.parametrize("status", [None, "coasting", "lost"])
def test_missing_measurements_clear_valid_and_hold_correction(status):
    harness = RsiHarness("relative").run_cycles(90)
    harness.seam = lambda y_mm: (-3.0, y_mm, -1.0)
    harness.run_cycles(12, status)  # After 48 ms, the torch is still on the 10 mm that it buffered.
    assert harness.get_channels("Valid", "Steered") == [0, 1]
    harness.run_cycles(113, status)
    assert harness.get_channels("Steered", "Blind") == [0, pytest.approx(40, abs=1.5)]
    assert harness.is_on_seam()
    assert harness.run_cycles(110).get_channels("Valid", "Steered", "Blind") == [1, 1, 0]
    assert harness.is_on_seam(x_mm=-3)
    harness.assert_smooth_motion()


def test_stop_command_holds_correction_and_stale_measurements_are_ignored():
    harness = RsiHarness("absolute").run_cycles(35)
    controls = harness.shared_state.controls
    stale_commands = controls.commands
    controls.set_running(False)
    assert harness.run_cycles(2).get_channels("Valid", "Steered") == [0, 0]
    held_mm = harness.run_cycles(25).robot.correction_mm  # After braking.
    assert 0.1 < held_mm[0] < 1
    controls.set_running(True)
    for _ in range(40):
        harness.run_cycles(1, status=None).publish_measurement("tracking", stale_commands)
    assert harness.robot.correction_mm == held_mm
    assert harness.get_channels("Valid") == [0]
    assert harness.run_cycles(90).is_on_seam()
    harness.assert_smooth_motion()


def test_limited_and_alarm_channels_reach_robot():
    harness = RsiHarness("absolute", max_correction_mm=2).run_cycles(80)
    harness.shared_state.publish_defect(DefectMessage(0.0, "crack", 1.0, {}, None, True, None, b""))
    assert harness.run_cycles(1).get_channels("Limited", "Alarm") == [1, 1]
    assert math.hypot(*harness.robot.correction_mm) == pytest.approx(2, abs=2e-4)
    harness.shared_state.acknowledge_alarms()
    assert harness.run_cycles(1).get_channels("Alarm") == [0]


@parametrize_modes
def test_invalid_datagrams_are_counted_and_have_no_effect(mode):
    reference, harness = RsiHarness(mode).run_cycles(60), RsiHarness(mode).run_cycles(1)
    robot, session = harness.robot, harness.session
    history = []
    for _ in range(59):
        datagram, now_s = robot.begin_cycle(), robot.time_s
        harness.publish_measurement("tracking")
        for invalid, sender in [
            (datagram, ("127.0.0.2", ROBOT_ADDRESS[1])),
            (datagram, (ROBOT_ADDRESS[0], 50001)),
            (datagram[:-3], ROBOT_ADDRESS),
            (datagram + b" " * 5000, ROBOT_ADDRESS),
            (datagram.replace(b"<IPOC>5", b"<IPOC>6"), ROBOT_ADDRESS),
            (b"", ROBOT_ADDRESS),
        ]:
            assert session.handle_datagram(invalid, sender, now_s) is None
        robot.end_cycle(session.handle_datagram(datagram, ROBOT_ADDRESS, now_s))
        session.prepare_next_reply(now_s)
        history.append(datagram)
        for replayed in (history[-1], history[0]):
            assert session.handle_datagram(replayed, ROBOT_ADDRESS, now_s) is None
    assert robot.corrections_mm == reference.robot.corrections_mm
    expected_states = reference.shared_state.robot_states.read_since(0)
    assert harness.shared_state.robot_states.read_since(0) == expected_states
    assert session.rejected_count == 59 * 8


def test_unknown_sender_is_reported_and_not_answered():
    harness = RsiHarness("absolute")
    datagram = harness.robot.begin_cycle()
    assert harness.session.handle_datagram(datagram, ("127.0.0.9", 7), 0.0) is None
    state, message = harness.session.get_health(0.0)
    assert state == "waiting"
    assert "127.0.0.9" in message


@pytest.mark.parametrize(
    ("settings", "robot_options", "expected_message"),
    [
        ({}, {"cycle_ms": 12}, "cycle is 12 ms, but rsi.cycle_ms is 4"),
        ({"cycle_ms": 12}, {"cycle_ms": 4}, "cycle is 4 ms, but rsi.cycle_ms is 12"),
        ({}, {"precision": 1}, "Precision"),
        ({}, {"limit_mm": 1.5}, "POSCORR"),
        ({}, {"mode": "relative", "limit_mm": 5}, "#ABSOLUTE"),
    ],
)
def test_misconfigured_controller_is_a_fault(settings, robot_options, expected_message):
    harness = RsiHarness("absolute", robot_options=robot_options, **settings).run_cycles(220)
    state, message = harness.get_health()
    assert state == "fault"
    assert expected_message in message
    assert harness.get_channels("Steered") == [0]


@pytest.mark.parametrize("drift", [-1e-4, 1e-4])
def test_pose_timestamps_exclude_network_jitter_and_clock_drift(drift):
    harness, rng = RsiHarness("absolute", latency_ms=2), np.random.default_rng(0)
    harness.robot.ipoc = 2**32 - 400
    harness.run_cycles(1, status=None, delay_s=0.003)
    for _ in range(1500):
        delay_s = drift * harness.robot.time_s + rng.exponential(0.0005)
        harness.run_cycles(1, status=None, delay_s=delay_s)
    robot_states = harness.shared_state.robot_states
    times_s = np.array([state.time_s for state in robot_states.read_since(100)[0]])
    assert np.abs(np.diff(times_s) - 0.004).max() < 2e-5
    # Uncorrected, the drift would be 0.6 ms by now, which is 0.06 mm.
    y_mm = interpolate_robot_pose(robot_states, 5.9 * (1 + drift))[7]
    assert y_mm == pytest.approx(590.2, abs=0.015)


def test_session_creates_no_reference_cycles():
    harness = RsiHarness("relative").run_cycles(40)
    gc.freeze()
    gc.disable()
    try:
        harness.run_cycles(60).run_cycles(3, drop="reply").run_cycles(60, status="lost")
        harness.robot.is_stopped = True
        harness.run_cycles(40)
        assert gc.collect() == 0
    finally:
        gc.enable()
        gc.unfreeze()
