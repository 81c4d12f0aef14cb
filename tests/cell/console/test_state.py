"""The data that the console serves: state, time series, overlays and stream messages."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import RIG

from weldsight.cell.console.frame_encoding import build_profile_overlay, encode_live_frame
from weldsight.cell.console.profile_view import ProfileProjector
from weldsight.cell.console.state import MAX_FINDINGS, StateMonitor, encode_state
from weldsight.cell.console.stream import LiveStream
from weldsight.cell.console.time_series import WINDOW_S, PeakTimeSeries
from weldsight.cell.ipc.messages import RobotState, TrackerOutputs
from weldsight.geometry.transforms import transform_points
from weldsight.simulation.sightings import TRACKING_SENSOR


@pytest.fixture
def harness(make_harness):
    return make_harness(max_age_s=0.04)


def read_state(harness, now_s):
    """Return the state as a client would parse it."""
    snapshot = harness.shared_state.read_snapshot(now_s)
    return json.loads(encode_state(StateMonitor(harness.context).build_state(now_s, snapshot)))


def read_stream_state(stream, now_s):
    state, _ = json.loads(stream.get_message(now_s).split(b"\n")[0])
    return state


def decode_jpeg(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_UNCHANGED)


def test_seam_is_reported_only_until_it_expires(harness):
    harness.publish_measurement(100)
    current, expired = read_state(harness, 100.01), read_state(harness, 100.1)
    assert (current["status"], current["cause"], current["simulated"]) == ("tracking", "none", True)
    seam, metrics = current["seam"], current["figures"]
    assert seam["section_mm"] == [1.25, 0]
    assert (seam["gap_mm"], seam["mismatch_mm"], seam["age_ms"]) == (1.5, None, 14)
    assert (metrics["latency_median_ms"], metrics["dropped"]) == (2, 7)
    assert (expired["status"], expired["cause"]) == ("lost", "no frames")
    assert set(expired["seam"].values()) == {None}

    harness.shared_state.controls.set_running(False)
    assert read_state(harness, 100.01)["status"] == "stopped"


def test_robot_is_reported_only_while_link_is_active(harness):
    states, pose, origin = harness.shared_state.robot_states, (0,) * 6, (0, 0, 0)
    states.put(RobotState(100, pose, origin, correction_mm=(3, 0, 4), error_mm=(0.3, 0.4, 0)))
    states.put(RobotState(100.3, pose, origin, correction_mm=(0, 0, 4), error_mm=None))
    assert read_state(harness, 100.31)["robot"] == {"error_mm": None, "correction_mm": [0, 0, 4]}
    expired = read_state(harness, 100.8)
    assert expired["robot"] is None
    assert expired["trend"]["error_mm"][-3:] == [0.5, None, None]
    assert expired["trend"]["correction_mm"][-3:] == [5, 4, None]


def test_state_is_valid_json_with_nan_and_surrogates(harness):
    harness.shared_state.reporters["camera"]("fault", "a\udcff\nb", rate=math.nan)
    worker = read_state(harness, 0)["parts"][0]
    assert (worker["message"], worker["facts"]) == ("a\udcff\nb", {"rate": None})


def test_only_latest_findings_are_retained(harness):
    for _ in range(200):
        harness.publish_defect()
    state = read_state(harness, 0)
    numbers = [finding["number"] for finding in state["findings"]]
    assert numbers == list(range(199, 199 - MAX_FINDINGS, -1))
    assert (state["findings_total"], state["alarm"]) == (200, True)


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=20))
def test_time_series_keeps_peak_until_it_leaves_window(values):
    series = PeakTimeSeries()
    for index, value in enumerate(values):
        series.add_sample(50 + index / 100, value)
    (peak,) = [value for value in series.get_values(51) if value is not None]
    assert abs(peak) == max(map(abs, values))
    assert set(series.get_values(51 + WINDOW_S)) == {None}


@pytest.mark.parametrize("roll_deg", [0, 90])
@pytest.mark.parametrize("distortion", [(0,) * 5, (-0.4, 0.1, 0.002, -0.001, 0)])
def test_projector_recovers_true_profile(roll_deg, distortion):
    sensor = replace(TRACKING_SENSOR, roll_deg=roll_deg)
    camera = sensor.rig().camera.model_copy(update={"distortion": distortion})
    projector = ProfileProjector(sensor.rig().with_parts(camera=camera))
    expected_mm = np.random.default_rng(0).uniform(-25, 25, (50, 2))
    points_mm = transform_points(sensor.camera_from_laser, np.insert(expected_mm, 1, 0, axis=1))
    # The iterative undistortion converges to within 0.001 px.
    actual_mm = projector.project_stripe(camera.project_points(points_mm))
    assert actual_mm == pytest.approx(expected_mm, abs=1e-3)
    assert projector.project_point(points_mm[0]) == pytest.approx(expected_mm[0])
    assert projector.project_stripe(np.empty((0, 2))).shape == (0, 2)


def test_overlay_aligns_with_stripe_in_preview(harness):
    harness.publish_measurement(100)
    harness.publish_frame(100.005, np.zeros((1080, 1440), np.uint8))  # Newer, but not measured.
    jpeg, overlay = encode_live_frame(harness.shared_state, 100.01)
    preview, points_px = decode_jpeg(jpeg), np.reshape(overlay["points"], (-1, 2))
    assert (preview.shape, overlay["size_px"]) == ((360, 480), (1440, 1080))
    columns, rows = ((points_px + 0.5) / 3).astype(int).T
    assert preview[rows, columns].min() > 120


def test_stale_points_and_frames_are_not_drawn(harness):
    harness.publish_measurement(100)
    shared_state, projector = harness.shared_state, ProfileProjector(RIG)

    def get_frame_overlay(now_s):
        return encode_live_frame(shared_state, now_s)[1]

    assert get_frame_overlay(100.01)["seam"] == (719.5, 539.5)
    assert get_frame_overlay(100.1)["seam"] is None
    assert build_profile_overlay(shared_state, projector, 100.1)["seam"] is None
    assert encode_live_frame(shared_state, 101) == (b"", None)
    assert build_profile_overlay(shared_state, projector, 101) is None

    coasting = shared_state.measurements.get_latest()._replace(outputs=TrackerOutputs("coasting"))
    shared_state.measurements.put(coasting)  # It has no stripe sample of its own.
    assert get_frame_overlay(100.01)["predicted"]
    shared_state.controls.set_joint("lap")
    assert get_frame_overlay(100.01)["points"] == []


@pytest.mark.parametrize(
    "frame",
    [np.full((300, 400, 3), 128, np.uint8), np.full((300, 400), 2056, np.uint16)],
    ids=["rgb", "12-bit"],
)
def test_frame_without_measurement_is_shown_without_overlay(harness, frame):
    harness.publish_measurement(99)
    harness.publish_frame(100, frame)
    jpeg, overlay = encode_live_frame(harness.shared_state, 100.01)
    assert overlay == {"size_px": (400, 300), "points": []}
    assert decode_jpeg(jpeg) == pytest.approx(np.full((300, 400), 128), abs=1)


def test_stream_caches_messages_and_sends_status_changes_immediately(harness):
    stream = LiveStream(harness.shared_state, StateMonitor(harness.context))

    def publish_and_read(now_s, **overrides):
        harness.publish_measurement(now_s, **overrides)
        assert stream.get_message(now_s) is stream.get_message(now_s + 0.01)
        return read_stream_state(stream, now_s)

    assert publish_and_read(100.0, gap_mm=1.0)["seam"]["gap_mm"] == 1
    assert publish_and_read(100.2, gap_mm=2.0)["seam"]["gap_mm"] == 1
    assert publish_and_read(100.5, gap_mm=3.0)["seam"]["gap_mm"] == 3
    assert publish_and_read(100.7, status="coasting")["status"] == "coasting"


def test_stream_debounces_brief_coasting(make_harness):
    harness = make_harness()
    stream = LiveStream(harness.shared_state, StateMonitor(harness.context))

    def publish_coasting_and_read(now_s):
        harness.publish_measurement(now_s, status="coasting", gap_mm=None)
        state = read_stream_state(stream, now_s)
        return state["status"], state["seam"]["age_ms"]

    harness.publish_measurement(100.0)
    assert publish_coasting_and_read(100.02) == ("tracking", 24)
    assert publish_coasting_and_read(100.2) == ("coasting", 4)
