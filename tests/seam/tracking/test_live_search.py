"""The search band: a live tracker gives an offline tracker's points, mostly from a band alone."""

from dataclasses import replace

import numpy as np
import pytest
from support import SHARED, compute_error_mm, render_joint, requires_real_data

from weldsight import Rig, SeamTracker
from weldsight.io.frames import read_frames, require_sources
from weldsight.seam.tracking.state import MAX_CLEAN_FALLBACKS, MAX_FALLBACK_CREDIT
from weldsight.simulation.sensor import Sensor
from weldsight.simulation.workpiece import DEFAULT_JOINTS

V_GROOVE = DEFAULT_JOINTS["v-groove"]
GLARE_FRAME = np.full((1080, 1440), 255, np.uint8)
# The network's input height identifies what was searched.
WHOLE_FRAME_HEIGHT = 256
BAND_HEIGHT = 32


def crop_stripe(frame, start_px, stop_px):
    """Return `frame` with all columns outside `start_px:stop_px` set to the background."""
    cropped = np.full_like(frame, np.median(frame))
    cropped[:, start_px:stop_px] = frame[:, start_px:stop_px]
    return cropped


@pytest.mark.parametrize("joint", DEFAULT_JOINTS)
def test_each_joint_is_tracked_in_half_band(get_tracker, input_heights, joint):
    tracker = get_tracker(joint, live=True)
    for index in range(3):
        sample = render_joint(DEFAULT_JOINTS[joint], index, shift_mm=(0.1 * index, 0.1 * index))
        seam = tracker(sample.frame)
        assert seam.status == "tracking"
        assert compute_error_mm(seam, sample) < 0.05
    # The band and the half band are each checked once before they are used.
    assert input_heights == [WHOLE_FRAME_HEIGHT, *[BAND_HEIGHT] * 4]
    assert seam.stripe.coverage <= 0.5


def test_band_supports_vertical_stripe_in_roi_of_12_bit_frame(input_heights):
    tracker = SeamTracker("v-groove", roi=(100, 50, 1000, 1400), live=True)
    frame = render_joint(V_GROOVE).frame.T.astype(np.uint16) * 16
    first, _, third = (tracker(frame) for _ in range(3))
    assert input_heights[-1] == BAND_HEIGHT
    assert third.point_px == pytest.approx(first.point_px, abs=0.3)


@pytest.mark.parametrize("joint", ["butt", "fillet", "lap"])
@pytest.mark.parametrize(("start_px", "stop_px"), [(560, 880), (400, 1000), (520, 1440)])
def test_short_stripe_is_tracked_in_band(get_tracker, input_heights, joint, start_px, stop_px):
    tracker = get_tracker(joint, live=True)
    for index in range(4):
        sample = render_joint(DEFAULT_JOINTS[joint], index, shift_mm=(0.1 * index, 0.1 * index))
        seam = tracker(crop_stripe(sample.frame, start_px, stop_px))
        assert seam.status == "tracking"
        assert compute_error_mm(seam, sample) < 0.06
        assert index == 0 or set(input_heights) == {BAND_HEIGHT}
        input_heights.clear()


def test_band_grows_with_stripe(get_tracker):
    tracker, frame = get_tracker("butt", live=True), render_joint(DEFAULT_JOINTS["butt"]).frame
    for half_length_px in range(160, 250, 10):
        seam = tracker(crop_stripe(frame, 720 - half_length_px, 720 + half_length_px))
    assert seam.stripe.points_px[[0, -1], 0] == pytest.approx([480, 960], abs=6)


# A live tracker searches while its credit lasts, and once more in case the stripe left the band.
@pytest.mark.parametrize(("live", "expected_count"), [(False, 25), (True, MAX_FALLBACK_CREDIT + 1)])
def test_only_live_tracker_limits_whole_frame_searches_under_glare(
    get_tracker, input_heights, live, expected_count
):
    tracker = get_tracker("v-groove", live)
    tracker(render_joint(V_GROOVE).frame)
    input_heights.clear()
    assert [tracker(GLARE_FRAME).status for _ in range(25)] == ["coasting"] * 25
    assert input_heights.count(WHOLE_FRAME_HEIGHT) == expected_count


def test_whole_frame_is_searched_when_joint_is_missing_from_clean_band(get_tracker, input_heights):
    tracker = get_tracker("v-groove", live=True)
    tracker(render_joint(V_GROOVE).frame)
    plate_frame = render_joint(replace(DEFAULT_JOINTS["butt"], gap_mm=0)).frame
    fallback_count = 0
    for _ in range(12):
        input_heights.clear()
        assert tracker(plate_frame).status == "coasting"
        fallback_count += WHOLE_FRAME_HEIGHT in input_heights
    assert fallback_count == MAX_CLEAN_FALLBACKS + MAX_FALLBACK_CREDIT


def test_offline_tracker_reports_stripe_that_leaves_band(get_tracker):
    tracker, frame = get_tracker("v-groove"), render_joint(V_GROOVE).frame
    tracker(frame)
    frame[:, :300] = np.roll(frame[:, :300], -150, axis=0)  # A clamp lifts the stripe.
    seam = tracker(frame)
    assert seam.status == "tracking"
    assert np.count_nonzero(seam.stripe.points_px[:, 0] < 300) > 280


def test_gap_jump_is_accepted_only_after_confirmation(get_tracker):
    tracker = get_tracker("v-groove", live=True)
    narrow, wide = render_joint(V_GROOVE).frame, render_joint(replace(V_GROOVE, gap_mm=2.5)).frame
    gaps_mm = [tracker(frame).gap_mm for frame in (narrow, wide, wide)]
    assert gaps_mm == [pytest.approx(1.5, abs=0.1), None, pytest.approx(2.5, abs=0.1)]


def test_gap_gate_scales_with_resolution():
    sensor = Sensor((1440, 1080), mm_per_px=0.2, standoff_mm=400)
    tracker = SeamTracker("butt", sensor.rig(), live=True)
    joints = (replace(DEFAULT_JOINTS["butt"], gap_mm=gap_mm) for gap_mm in (2, 2.35, 4))
    seams = [tracker(render_joint(joint, sensor=sensor).frame) for joint in joints]
    assert [seam.status for seam in seams] == ["tracking", "tracking", "coasting"]


@requires_real_data
@pytest.mark.parametrize(
    ("path", "joint", "rig_path"),
    [
        ("robot-rig/scan", "butt", None),
        ("robot-scans/plate-end/frames", "butt", "robot-scans/plate-end/rig.json"),
        ("stripe/clean/butt-short-vertical.png", "butt", None),
        ("stripe/clean/fillet-dim.png", "fillet", None),
        ("stripe/disturbed/fillet-dim~1.jpg", "fillet", None),
        ("stripe/hard/tube-reflection-2.png", "fillet", None),
    ],
)
def test_live_matches_offline_on_real_frames(path, joint, rig_path):
    sources = require_sources([SHARED / "data" / path])
    frames = [frame.pixels for source in sources for frame in read_frames(source)]
    if len(frames) == 1:
        frames *= 6
    rig = Rig.load(SHARED / "data" / rig_path) if rig_path else None
    offline, live = (map(SeamTracker(joint, rig, live=live), frames) for live in (False, True))
    pairs = [pair for pair in zip(offline, live, strict=True) if pair[0].status == "tracking"]
    assert len(pairs) > 0.7 * len(frames)
    for expected, actual in pairs:
        assert actual.status == "tracking"
        assert actual.point_px == pytest.approx(expected.point_px, abs=1.5)
