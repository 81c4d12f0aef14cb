"""`SeamTracker` with a job, and the cause of each frame without a measured point."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from support import RIG, render_joint

from weldsight import Job, SeamTracker, Stripe, WeldsightError
from weldsight.geometry.transforms import build_transform
from weldsight.simulation.joints import Joint
from weldsight.simulation.workpiece import DEFAULT_JOINTS


@dataclass(frozen=True)
class JointPair(Joint):
    """This joint at x = -12 mm, and `second` at x = 12 mm."""

    second: Joint | None = None

    def compute_height_mm(self, x_mm):
        return super().compute_height_mm(x_mm + 12) + self.second.compute_height_mm(x_mm - 12)


@pytest.fixture(scope="module")
def frames():
    return {
        "butt": render_joint(JointPair("butt", 3, 1, second=Joint("butt", 3, 2))).frame,
        "lap": render_joint(JointPair("lap", 2, 0, second=Joint("lap", 3, 0))).frame,
        "fillet": render_joint(DEFAULT_JOINTS["fillet"], roll_deg=10).frame,
    }


@pytest.mark.parametrize(
    ("keys", "expected_x_mm"),
    [
        ({"joint": "butt", "gap_mm": (0.5, 1.5)}, -12),
        ({"joint": "butt", "gap_mm": (1.5, 2.5)}, 12),
        ({"joint": "butt", "search_window_mm": (-13, -11)}, -12),
        ({"joint": "lap", "depth_mm": (1.5, 2.5), "gap_mm": (0, 1)}, -12),
        ({"joint": "lap", "depth_mm": (2.5, 3.5)}, 12),
        ({"joint": "lap", "search_window_mm": (0, 20)}, 12),
    ],
)
def test_job_selects_one_of_two_joints(get_tracker, frames, keys, expected_x_mm):
    tracker = get_tracker("auto")
    tracker.job = Job(**keys)
    seam = tracker(frames[keys["joint"]])
    assert (seam.status, seam.cause, seam.joint) == ("tracking", None, keys["joint"])
    assert seam.point_mm[0] == pytest.approx(expected_x_mm, abs=0.15)


@pytest.mark.parametrize(
    ("keys", "expected_cause"),
    [
        ({}, "ambiguous"),
        ({"gap_mm": (0.5, 2.5)}, "ambiguous"),
        ({"gap_mm": (3, 4)}, "out_of_tolerance"),
        ({"gap_mm": (0.5, 1.5), "search_window_mm": (0, 20)}, "out_of_tolerance"),
        ({"search_window_mm": (-5, 5)}, "no_joint"),
    ],
)
def test_job_without_single_match_gives_cause(get_tracker, frames, keys, expected_cause):
    tracker = get_tracker("auto")
    tracker.job = Job(joint="butt", **keys)
    seam = tracker(frames["butt"])
    assert (seam.status, seam.cause, seam.point_mm) == ("lost", expected_cause, None)


def test_job_change_ends_track_and_equal_job_continues_it(get_tracker, frames):
    tracker, seams = get_tracker("fillet"), []
    for gap_mm in ((0.5, 1.5), (0.5, 1.5), (1.5, 2.5), (3, 4)):
        tracker.job = Job(joint="butt", gap_mm=gap_mm)
        seams.append(tracker(frames["butt"]))
    assert [(seam.status, seam.event) for seam in seams] == [
        ("tracking", "start"),
        ("tracking", None),
        ("tracking", "start"),
        ("lost", None),
    ]


@pytest.mark.parametrize("live", [False, True])
def test_offset_moves_reported_points_but_not_track(get_tracker, frames, live):
    """The offset exceeds the outer gate, and the offset point is outside the search window."""
    results = []
    for offset_mm in (None, (6, 4)):
        tracker = get_tracker("auto", live)
        tracker.job = Job(joint="fillet", search_window_mm=(-2, 2), offset_mm=offset_mm)
        sequence = [frames["fillet"]] * 3 + [np.zeros_like(frames["fillet"])]
        poses = [build_transform(np.eye(3), np.array([0, y_mm, 0])) for y_mm in range(4)]
        results.append((list(map(tracker, sequence, poses, strict=True)), tracker.memory))
    (plain_seams, plain_memory), (offset_seams, offset_memory) = results
    assert offset_memory == plain_memory
    assert [seam.status for seam in offset_seams] == [*["tracking"] * 3, "coasting"]
    rotation = RIG.require_tool_from_camera()[:3, :3]
    for plain, offset in zip(plain_seams, offset_seams, strict=True):
        expected_mm = np.array([6, 0, 0]) + 4 * plain.normal
        assert offset.point_mm - plain.point_mm == pytest.approx(expected_mm)
        assert offset.base_point_mm - plain.base_point_mm == pytest.approx(rotation @ expected_mm)
        projected = RIG.require_camera().matrix @ offset.point_mm
        assert offset.point_px == pytest.approx(projected[:2] / projected[2])


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: SeamTracker("butt", job=Job(joint="lap")), "'butt', but the job's joint is 'lap'"),
        (lambda: SeamTracker(job="job.toml"), r"Job.load\(path\)"),
        (lambda: SeamTracker(job=Job(joint="lap", depth_mm=(1, 2))), "depth_mm requires a rig"),
    ],
)
def test_invalid_job_argument_raises_descriptive_error(call, expected_message):
    with pytest.raises(WeldsightError, match=expected_message):
        call()


def test_joint_cannot_contradict_job_between_frames(get_tracker):
    tracker = get_tracker("butt")
    tracker.job = Job(joint="lap")
    with pytest.raises(WeldsightError, match="the job's joint is 'lap'"):
        tracker.joint = "butt"
    assert tracker.joint == "lap"


def test_coasting_and_lost_frames_state_their_cause(frames):
    tracker = SeamTracker("fillet", RIG, coast_frames=4)
    fillet, dark = frames["fillet"], np.zeros_like(frames["fillet"])
    tack = render_joint(replace(DEFAULT_JOINTS["fillet"], weld="tack"), roll_deg=10).frame
    sequence = [dark, *[fillet] * 3, np.roll(fillet, 20, axis=1), np.roll(fillet, 200, axis=1)]
    seams = list(map(tracker, [*sequence, tack]))
    seams.append(tracker.track_stripe(Stripe.lost((1440, 1080), "multiple_stripes"), dark))
    seams.append(tracker(frames["butt"]))
    assert [(seam.status, seam.cause) for seam in seams] == [
        ("lost", "no_stripe"),
        *[("tracking", None)] * 3,
        ("coasting", "uncertain"),
        ("coasting", "no_joint"),
        ("coasting", "no_joint"),
        ("coasting", "multiple_stripes"),
        ("lost", "no_joint"),
    ]


def test_sigma_above_limit_is_uncertain(frames):
    assert SeamTracker("fillet", RIG, max_sigma_mm=1e-6)(frames["fillet"]).cause == "uncertain"


def test_sigma_includes_systematic_sigma_of_stripe(get_tracker, finder, frames):
    stripe, gray = finder.detect(frames["fillet"])
    plain, biased = (
        get_tracker("fillet").track_stripe(replace(stripe, systematic_sigma_px=sigma_px), gray)
        for sigma_px in (0, 3)
    )
    assert biased.sigma_px == pytest.approx(np.hypot(plain.sigma_px, 3))
    assert biased.sigma_mm == pytest.approx(3 * 0.06 / np.sin(np.radians(40)), rel=0.1)
