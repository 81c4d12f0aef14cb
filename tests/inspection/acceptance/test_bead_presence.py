"""Bead detection in height maps of known joints, with and without weld metal."""

from dataclasses import replace

import numpy as np
import pytest
from inspection_factories import make_scan, make_survey

from weldsight import Criteria, judge
from weldsight.inspection.acceptance.bead_presence import has_bead
from weldsight.inspection.stereo.bead_tracing import trace_bead
from weldsight.inspection.stereo.image_quality import QualityIssue
from weldsight.inspection.stereo.sequence_result import SurfaceMap
from weldsight.simulation.sampling import sample_smooth_field

CELL_MM = 0.5
JOINTS = {  # Height as a function of the coordinates along and across the joint.
    "plate": lambda x, y: 0.2 * x - 0.1 * y,
    "pipe": lambda x, y: np.sqrt(60**2 - x**2),
    "step": lambda x, y: 0.5 * (y > 0),
    "groove": lambda x, y: np.minimum(1.5 * abs(y) - 6, 0),
    "corner": lambda x, y: abs(y),
}


def make_surface_map(joint, angle_deg=0, bead_mm=0, plate_mm=(70, 44)):
    """Return a noisy map of `joint`, welded within `bead_mm` of its center."""
    shape = [round(side / CELL_MM) for side in plate_mm[::-1]]
    y_mm, x_mm = (np.indices(shape).T - np.divide(shape, 2)).T * CELL_MM
    points = (x_mm + 1j * y_mm) * np.exp(1j * np.radians(angle_deg))
    x, y = points.real, points.imag
    toes_mm = np.where(y > 0, *(JOINTS[joint](x, 0 * y + toe) for toe in (5, -5)))
    is_welded = (abs(y) < 5) & (abs(x) < bead_mm)
    heights_mm = np.where(is_welded, toes_mm + 1.5 * (1 - (y / 5) ** 2), JOINTS[joint](x, y))
    heights_mm += np.random.default_rng(0).normal(0, 0.2, shape)
    heights_mm[:9, :9] = np.nan
    visible = np.ones(shape, bool)
    return SurfaceMap(CELL_MM, heights_mm, visible, ~visible, np.zeros((*shape, 3), np.uint8), {})


@pytest.mark.parametrize("angle_deg", [0, 33, 90])
@pytest.mark.parametrize("joint", JOINTS)
def test_only_welded_joint_has_bead(joint, angle_deg):
    assert has_bead(make_surface_map(joint, angle_deg, bead_mm=99))
    assert not has_bead(make_surface_map(joint, angle_deg))


@pytest.mark.parametrize("angle_deg", [0, 33, 90])
@pytest.mark.parametrize(
    ("joint", "expected_type"),
    [("plate", "butt"), ("pipe", "butt"), ("step", "butt"), ("corner", "fillet")],
)
def test_joint_type_must_match_measured_shape(joint, expected_type, angle_deg):
    survey = make_survey(maps=[make_surface_map(joint, angle_deg, bead_mm=99)])
    for joint_type in ("butt", "fillet"):
        inspection = judge(Criteria(6, "C", joint=joint_type), survey, None)
        assert inspection.verdict == ("accept" if joint_type == expected_type else "not assessed")
        assert (f"show a {expected_type} weld" in inspection.reasons[0]) == (
            joint_type != expected_type
        )


@pytest.mark.parametrize(
    ("joint", "measured_mm", "is_counted"),
    [("pipe", 40, False), ("pipe", 20, True), ("plate", 40, True)],
)
def test_dark_region_counts_unless_bead_has_curved_out_of_view(joint, measured_mm, is_counted):
    complete = make_surface_map(joint, bead_mm=99, plate_mm=(100, 44))
    is_dark = np.indices(complete.visible.shape)[1] * CELL_MM - 50 > measured_mm + 1
    surface_map = replace(
        complete,
        heights_mm=np.where(is_dark, np.nan, complete.heights_mm),
        quality_issues=(is_dark * QualityIssue.SHADOW).astype(np.uint8),
    )
    assert (surface_map.bead_issues.sum() * CELL_MM**2 > 20) == is_counted


@pytest.mark.parametrize(("offset_mm", "is_counted"), [(3, False), (0, True)])
def test_smooth_plate_counts_only_well_inside_the_traced_bead(offset_mm, is_counted):
    complete = make_surface_map("plate", bead_mm=99)
    is_low_contrast = np.indices(complete.visible.shape)[0] * CELL_MM - 22 > offset_mm
    surface_map = replace(
        complete, quality_issues=(is_low_contrast * QualityIssue.LOW_CONTRAST).astype(np.uint8)
    )
    assert surface_map.bead_issues.any() == is_counted


def test_lap_joint_is_accepted_as_fillet_weld():
    survey = make_survey(maps=[make_surface_map("step", bead_mm=99)])
    assert judge(Criteria(0.5, "C", joint="fillet"), survey, None).verdict == "accept"


@pytest.mark.parametrize(("joint", "joint_type"), [("plate", "butt"), ("corner", "fillet")])
@pytest.mark.parametrize(
    ("weld_length_mm", "expected_text"),
    [(None, "mm beyond its end"), (40, "within the limits"), (50, "50 mm are required")],
)
def test_unwelded_ends_need_required_length(joint, joint_type, weld_length_mm, expected_text):
    criteria = Criteria(6, "C", joint=joint_type, weld_length_mm=weld_length_mm)
    inspection = judge(criteria, make_survey(maps=[make_surface_map(joint, bead_mm=20)]), None)
    assert inspection.verdict == ("accept" if weld_length_mm == 40 else "not assessed")
    assert expected_text in inspection.reasons[0]


def test_break_in_bead_is_reported_with_length():
    interrupted = make_surface_map("plate", bead_mm=99)
    interrupted.heights_mm[:, 90:106] = make_surface_map("plate").heights_mm[:, 90:106]
    inspection = judge(Criteria(6, "C", weld_length_mm=60), make_survey(maps=[interrupted]), None)
    assert inspection.verdict == "not assessed"
    assert "8 mm within the bead" in inspection.reasons[0]
    with_scan = judge(Criteria(6, "C"), make_survey(maps=[interrupted]), make_scan())
    assert with_scan.verdict == "not assessed"


@pytest.mark.parametrize("radius_mm", [50, -80, 300])
def test_centerline_follows_curved_bead(radius_mm):
    y, x = (np.indices((100, 120)) + 0.5) * CELL_MM
    center = complex(30, 25 + radius_mm)
    offsets_mm = abs(x + 1j * y - center) - abs(radius_mm)
    bead = trace_bead(1.5 * np.maximum(1 - (offsets_mm / 4) ** 2, 0), CELL_MM)
    points = bead.points_mm[bead.is_welded] @ (1, 1j)
    assert abs(points - center) == pytest.approx(abs(radius_mm), abs=1.2)
    assert (len(points) > 50, bead.is_unwelded.any()) == (True, False)


@pytest.mark.parametrize("seed", range(12))
def test_tracing_tolerates_holes_and_false_matches(seed):
    rng = np.random.default_rng(seed)
    heights_mm = make_surface_map(rng.choice([*JOINTS]), rng.uniform(0, 30), bead_mm=99).heights_mm
    patches = sample_smooth_field(rng, heights_mm.shape[::-1], (12, 8))
    heights_mm[patches > 1.3] = np.nan
    heights_mm[patches < -1.7] += 3
    bead = trace_bead(heights_mm, CELL_MM)
    assert bead is None or np.isfinite([*bead.points_mm.ravel(), bead.fold_deg, bead.step_mm]).all()


def test_tack_or_tiny_map_has_no_bead():
    assert not has_bead(make_surface_map("plate", bead_mm=5))
    assert not has_bead(make_surface_map("plate", bead_mm=99, plate_mm=(1, 1)))


def test_map_without_bead_needs_laser_scan_for_acceptance():
    criteria, flat = Criteria(6, "C"), make_survey(maps=[make_surface_map("plate")])
    without_scan = judge(criteria, flat, None)
    assert without_scan.verdict == "not assessed"
    assert "no bead" in without_scan.reasons[0]
    assert judge(criteria, flat, make_scan()).verdict == "accept"
