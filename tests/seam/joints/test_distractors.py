"""Joints beside things that resemble them, and joints that are partly occluded."""

from dataclasses import asdict

import numpy as np
import pytest
from support import RIG, compute_error_mm, render_joint

from weldsight import Job, SeamTracker
from weldsight.simulation.distractors import DistractedJoint
from weldsight.simulation.joints import Joint
from weldsight.simulation.laser import Look

LAP, BUTT = Joint("lap", 1.5, gap_mm=0), Joint("butt", 3, gap_mm=0.4)
V_GROOVE = Joint("v-groove", 8, gap_mm=0, bevel_deg=35)


def render_beside(joint, interval_mm, step_mm=np.nan):
    return render_joint(DistractedJoint(**asdict(joint), interval_mm=interval_mm, step_mm=step_mm))


@pytest.fixture(scope="module")
def tracker():
    return SeamTracker(rig=RIG)


@pytest.mark.parametrize(
    ("joint", "interval_mm", "step_mm", "ranges"),
    [
        (LAP, (-99, -20), 10, {"depth_mm": (1, 2)}),
        (LAP, (22, 99), -6, {"depth_mm": (1, 2)}),
        (BUTT, (18, 22), np.nan, {"gap_mm": (0.1, 1)}),
        (BUTT, (-12, -10), np.nan, {"gap_mm": (0.1, 1)}),
    ],
    ids=["clamp", "plate-edge", "hole", "marker"],
)
def test_distractor_is_ambiguous_until_job_selects_joint(
    tracker, joint, interval_mm, step_mm, ranges
):
    sample = render_beside(joint, interval_mm, step_mm)
    tracker.job = Job(joint=joint.kind)
    assert tracker(sample.frame).cause == "ambiguous"
    tracker.job = Job(joint=joint.kind, **ranges)
    assert compute_error_mm(tracker(sample.frame), sample) < 0.05


@pytest.mark.parametrize("name", ["v-groove", "auto"])
def test_groove_is_found_beside_step(first_seam, name):
    sample = render_beside(V_GROOVE, (15, 99), -6)
    assert compute_error_mm(first_seam(sample.frame, name), sample) < 0.05


def test_open_butt_with_lit_floor_is_tracked_at_its_center(first_seam):
    sample = render_joint(Joint("butt", 10, gap_mm=12, backing=True))
    seam = first_seam(sample.frame, "butt")
    assert compute_error_mm(seam, sample) < 0.05
    assert seam.gap_mm == pytest.approx(12, abs=0.1)


@pytest.mark.parametrize("interval_mm", [(-1.9, 0.8), (-0.5, 2.5)])
def test_unevenly_occluded_root_gives_no_confident_point(first_seam, interval_mm):
    sample = render_beside(V_GROOVE, interval_mm)
    seam = first_seam(sample.frame, "v-groove")
    assert seam.point_mm is None or compute_error_mm(seam, sample) < 2 * seam.sigma_mm


def test_bead_of_three_pixels_is_found_without_rig(first_seam):
    bead = Joint("butt", 1.5, gap_mm=0, weld="cap", crown_mm=0.28)
    sample = render_joint(bead, shift_mm=(7, 0), look=Look(sigma_px=1.5))
    expected_x_px, _ = RIG.camera.project_points(sample.point_mm[None])[0]
    seam = first_seam(sample.frame, "bead", rig=None)
    assert seam.point_px[0] == pytest.approx(expected_x_px, abs=5)


def test_track_keeps_its_line_when_second_stripe_appears(tracker):
    sample = render_joint(V_GROOVE)
    twins = np.maximum(sample.frame, np.roll(sample.frame, -40, 0))
    tracker.job = Job(joint="v-groove")
    assert tracker(twins).cause == "multiple_stripes"
    seams = [tracker(frame) for frame in (sample.frame, sample.frame, twins)]
    assert seams[-1].status == "tracking"
    assert compute_error_mm(seams[-1], sample) < 0.05
