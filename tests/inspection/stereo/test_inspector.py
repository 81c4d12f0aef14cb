"""End-to-end inspection of rendered pairs and sequences, with the shipped detector."""

import weakref
from dataclasses import asdict, replace
from functools import cache

import cv2
import numpy as np
import pytest

from weldsight import Criteria, Inspector, WeldsightError, judge
from weldsight.geometry.transforms import rotvec_to_transform, transform_points
from weldsight.inspection.findings import Finding, Sizes
from weldsight.inspection.report.height_maps import build_surface_figure
from weldsight.inspection.stereo.sequence.occlusion_recovery import reproject_points
from weldsight.inspection.stereo.sequence.registration import RegisteredPair, register_pairs
from weldsight.simulation.stereo.degradation import Degradation
from weldsight.simulation.stereo.scenes import (
    Cover,
    Flaw,
    make_weld,
    pass_along,
    simulate_pair,
    stereo_rig,
)

RIG = stereo_rig((896, 512))
LEVEL_C = Criteria(8, "C")  # Allows pores up to 1.6 mm.
PATH_COLOR = (0, 255, 200)
# Arguments of `render_sequence`.
PLATE, PIPE, PLATE_WITH_TORCH = (None, False), (60, False), (None, Cover(0, 1))


@pytest.fixture(scope="module")
def inspector():
    return Inspector(RIG)


@cache
def render_pair(*flaws, **options):
    rng = np.random.default_rng([3, 71])
    return simulate_pair(rng, RIG, flaws=flaws, metal="steel", glare=False, **options)


@cache
def render_sequence(pipe_radius_mm, torch):
    """Return seven overlapping scenes of a weld with pores of 2.2 and 1.2 mm."""
    rng = np.random.default_rng([1, 72])
    flaws = [Flaw("pore", diameter_mm=2.2, along_mm=0), Flaw("pore", diameter_mm=1.2, along_mm=6)]
    weld = make_weld(rng, 42, "steel", pipe_radius_mm, flaws=flaws)
    return list(pass_along(rng, weld, RIG, 7, torch=torch))


def inspect_pairs(inspector, scenes):
    """Return each scene's result, without robot poses."""
    return [inspector(scene.left, scene.right) for scene in scenes]


def inspect_posed_pairs(inspector, scenes):
    """Return each scene's result, with its robot pose. Pairs are named by index."""
    return [
        inspector(scene.left, scene.right, scene.base_from_tool, str(index))
        for index, scene in enumerate(scenes)
    ]


def survey_scenes(inspector, scenes):
    return inspector.survey(inspect_posed_pairs(inspector, scenes))


@cache
def survey_sequence(inspector, *sequence_args):
    """Return the pairs of `render_sequence` and their survey."""
    pairs = inspect_posed_pairs(inspector, render_sequence(*sequence_args))
    return pairs, inspector.survey(pairs)


def track_live(inspector, pairs):
    """Return the findings of a tracker that discards its history, as the live cell's does."""
    tracker, defects = inspector.create_tracker(), {}
    for pair in pairs:
        defects |= dict.fromkeys(tracker.add_pair(pair).observed)
        tracker.discard_history()
    return [finding for defect in defects if (finding := defect.build_finding())]


def get_confirmed_pores(survey):
    """Return the pores that are not doubtful, largest first."""
    pores = [
        finding for finding in survey.findings if finding.label == "pore" and not finding.doubtful
    ]
    return sorted(pores, key=lambda pore: -pore.sizes.diameter.mm)


def degrade_frame(frame, degradation, region=np.s_[:, 600:]):
    weights = np.zeros(frame.shape[:2], np.float32)
    weights[region] = 1
    return degradation.apply(np.random.default_rng(0), frame, weights)


@pytest.mark.parametrize(
    ("flaws", "expected_verdict"),
    [
        ((), "accept"),
        ((Flaw("pore", diameter_mm=1.3),), "accept"),
        ((Flaw("pore", diameter_mm=1.6),), "review"),
        ((Flaw("pore", diameter_mm=1.9),), "reject"),
        ((Flaw("crack", length_mm=12, angle_deg=0),), "reject"),
    ],
)
def test_verdict_follows_true_size(inspector, flaws, expected_verdict):
    survey = survey_scenes(inspector, [render_pair(*flaws)])
    assert judge(LEVEL_C, survey, None).verdict == expected_verdict


def test_occluded_weld_is_not_accepted(inspector):
    scene = render_pair(Flaw("pore", diameter_mm=3), torch=Cover(0, 1))
    survey = survey_scenes(inspector, [scene])
    assert judge(LEVEL_C, survey, None).verdict != "accept"
    actual_mm2 = survey.maps[0].occluded.sum() * survey.maps[0].cell_mm ** 2
    mm_per_px = np.nanmedian(scene.depth_mm) / RIG.camera.matrix[0][0]
    assert actual_mm2 == pytest.approx(scene.left_hidden.sum() * mm_per_px**2, rel=0.25)


@pytest.mark.parametrize("intensity", [0, 128, 255])
def test_blank_pair_is_not_accepted(inspector, intensity):
    blank = np.full((512, 896), intensity, np.uint8)
    inspection = judge(LEVEL_C, inspector.survey([inspector(blank, blank)]), None)
    assert (inspection.verdict, inspection.findings) == ("not assessed", [])
    assert "no surface" in " ".join(inspection.reasons)


def test_blurred_pair_is_not_accepted(inspector):
    scene = render_pair()
    pair = inspector(*(cv2.GaussianBlur(frame, (0, 0), 4) for frame in (scene.left, scene.right)))
    assert judge(LEVEL_C, inspector.survey([pair]), None).verdict != "accept"
    assert "blurred" in pair.warnings[0]


@pytest.mark.parametrize(
    ("degradation", "sides", "expected_cause"),
    [
        (Degradation("defocus", 5, noise_sigma=2), ("left", "right"), "blur"),
        (Degradation("defocus", 5), ("right",), "blur"),
        (Degradation("motion", 20, angle_rad=1.5), ("left",), "blur"),
        (Degradation("shadow", 10), ("left",), "shadow"),
        (Degradation("haze", 8, 170), ("left", "right"), "low contrast"),
        (Degradation("clipping", 5, 245), ("left",), "glare"),
        (Degradation("clipping", 5, 230), ("right",), "clipping"),
    ],
)
def test_degraded_region_is_not_inspected(inspector, degradation, sides, expected_cause):
    scene = render_pair()
    frames = {side: degrade_frame(getattr(scene, side), degradation) for side in sides}
    survey = survey_scenes(inspector, [replace(scene, **frames)])
    assert judge(LEVEL_C, survey, None).verdict != "accept"
    assert expected_cause in " ".join(survey.gaps)
    (surface,) = survey.maps
    _, columns = np.nonzero(surface.unusable | surface.occluded)
    assert np.quantile(columns / surface.visible.shape[1], 0.05) > 0.55
    figure = build_surface_figure(surface)
    assert figure.unusable_mm2 + figure.occluded_mm2 > 0.2 * figure.inspected_mm2


def test_shadow_beside_bead_is_mapped_and_does_not_block_acceptance(inspector):
    scene = render_pair()
    left = degrade_frame(scene.left, Degradation("shadow", 6), np.s_[-90:, 300:600])
    survey = survey_scenes(inspector, [replace(scene, left=left)])
    assert judge(LEVEL_C, survey, None).verdict == "accept"
    assert build_surface_figure(survey.maps[0]).unusable_mm2 > 20


def test_region_that_is_usable_in_another_pair_is_inspected(inspector):
    first, second, third = render_sequence(*PLATE)[2:5]
    hazy_left = degrade_frame(second.left, Degradation("haze", 8, 130), np.s_[:, 350:550])
    second = replace(second, left=hazy_left)
    assert "low contrast" in survey_scenes(inspector, [second]).gaps[-1]
    assert survey_scenes(inspector, [first, second, third]).gaps == []


def test_missing_and_repeated_pairs_are_reported(inspector):
    pairs = inspect_pairs(inspector, render_sequence(*PLATE)[2:5])

    def get_gaps(names, pairs):
        renamed = (replace(pair, name=name) for name, pair in zip(names, pairs, strict=True))
        return " ".join(inspector.survey(renamed).gaps)

    assert "1 before 3.png" in get_gaps(["0.png", "1.png", "3.png"], pairs)
    assert "Repeated stereo pairs" in get_gaps("abc", [*pairs[:2], pairs[1]])


def test_swapped_frames_raise(inspector):
    scene = render_pair()
    with pytest.raises(WeldsightError, match="swapped"):
        inspector(scene.right, scene.left)


@pytest.mark.parametrize("sequence_args", [PLATE, PIPE], ids=["plate", "pipe"])
def test_defect_in_many_pairs_is_one_finding_with_base_position(inspector, sequence_args):
    scenes = render_sequence(*sequence_args)
    _, survey = survey_sequence(inspector, *sequence_args)
    base_from_camera = RIG.compute_base_from_camera(scenes[0].base_from_tool)
    pores = get_confirmed_pores(survey)
    assert (len(pores), survey.gaps) == (2, [])
    for pore, flaw in zip(pores, scenes[0].flaws, strict=True):
        assert pore.frame_count >= 3
        assert (pore.thumbnail == PATH_COLOR).all(2).any()
        assert pore.sizes.diameter.mm == pytest.approx(flaw.diameter_mm, abs=0.1)
        assert pore.weld_point_mm == pytest.approx(flaw.point_mm, abs=0.5)
        expected_base_mm = transform_points(base_from_camera, flaw.point_mm)
        assert pore.base_point_mm == pytest.approx(expected_base_mm, abs=0.3)


def test_occluded_pore_is_measured_in_other_pairs(inspector):
    scenes = render_sequence(*PLATE_WITH_TORCH)
    _, survey = survey_sequence(inspector, *PLATE_WITH_TORCH)
    pore = get_confirmed_pores(survey)[0]
    assert scenes[3].flaws[0].occluded_fraction > 0.9
    assert pore.carried
    assert scenes[int(pore.frame)].flaws[0].occluded_fraction == 0
    assert pore.sizes.diameter.mm == pytest.approx(2.2, abs=0.1)


def test_reprojection_aligns_pairs_of_pipe(inspector):
    scenes = render_sequence(*PIPE)[2:4]
    earlier, later = inspect_pairs(inspector, scenes)
    source = RegisteredPair(earlier, register_pairs(earlier, later), index=0)
    current = RegisteredPair(later, np.eye(4), index=1)
    expected_px, current_px = (
        RIG.camera.project_points(np.array([flaw.point_mm for flaw in scene.flaws]))
        for scene in scenes
    )
    assert reproject_points(current_px, current, source) == pytest.approx(expected_px, abs=2)


def test_registration_is_independent_of_predicted_motion(inspector):
    scenes = render_sequence(*PLATE)[2:4]
    earlier, later = inspect_pairs(inspector, scenes)
    true_motion = scenes[1].camera_from_weld @ np.linalg.inv(scenes[0].camera_from_weld)
    point_mm = scenes[0].flaws[0].point_mm
    expected_mm = transform_points(true_motion, point_mm)
    for error_mm in (0, 1.5, -14, 500):
        predicted = rotvec_to_transform(np.zeros(3), np.array([error_mm, 0, 0])) @ true_motion
        actual_mm = transform_points(register_pairs(earlier, later, predicted), point_mm)
        assert actual_mm == pytest.approx(expected_mm, abs=0.15)


def test_arc_flash_between_overlapping_pairs_leaves_no_gap(inspector):
    pairs = inspect_pairs(inspector, render_sequence(*PLATE)[2:5])
    flash = inspector(*np.full((2, 512, 896), 255, np.uint8))
    assert inspector.survey([pairs[0], flash, *pairs[1:]]).gaps == []
    assert inspector.survey([*pairs, flash]).gaps != []


def test_pairs_without_overlap_leave_gap(inspector):
    survey = inspector.survey(inspect_pairs(inspector, [render_sequence(*PLATE)[0], render_pair()]))
    assert "does not overlap" in survey.gaps[0]


@pytest.mark.parametrize("sequence_args", [PIPE, PLATE_WITH_TORCH], ids=["pipe", "torch"])
def test_live_tracking_matches_survey(inspector, sequence_args):
    pairs, survey = survey_sequence(inspector, *sequence_args)
    actual = track_live(inspector, pairs)
    assert len(actual) >= 2
    np.testing.assert_equal([*map(asdict, actual)], [*map(asdict, survey.findings)])


@pytest.mark.parametrize(("label", "expected_count"), [("crack", 1), ("pore", 0)])
def test_earlier_views_refute_unconfirmed_pore_but_not_crack(inspector, label, expected_count):
    pair = survey_sequence(inspector, *PLATE)[0][0]
    box_px = np.array([400.0, 240, 440, 270])
    finding = Finding(label, "stereo", "", Sizes(), score=0.3, doubtful=True, box_px=box_px)
    empty = replace(pair, findings=[])
    pairs = [empty, empty, replace(pair, findings=[finding])]
    assert len(track_live(inspector, pairs)) == expected_count


def test_crack_without_surface_is_one_finding(inspector):
    scene = render_pair(Flaw("crack", length_mm=12, angle_deg=0))
    pairs = [inspector(scene.left, np.full_like(scene.right, 255))] * 2
    for findings in (inspector.survey(pairs).findings, track_live(inspector, pairs)):
        assert [finding.frame_count for finding in findings if finding.label == "crack"] == [2]


def test_live_tracker_discards_what_left_view(inspector):
    pairs = survey_sequence(inspector, *PLATE)[0]
    box_px = np.array([5.0, 240, 25, 260])  # At the trailing edge of the first frame.
    first = replace(pairs[0], findings=[Finding("crack", "stereo", "", Sizes(), box_px=box_px)])
    tracker = inspector.create_tracker()
    crack = weakref.ref(tracker.add_pair(first).observed[0])
    initial_width = next(tracker.segment.build_maps([], 0)).visible.shape[1]
    tracker.add_pair(pairs[2])
    tracker.discard_history()
    assert crack() is None
    assert next(tracker.segment.build_maps([], 0)).visible.shape[1] < 1.1 * initial_width
    # A crack at the same position may be on the next part, so it is a new, confirmed defect.
    (finding,) = (defect.build_finding() for defect in tracker.add_pair(first).observed)
    assert (finding.frame_count, finding.doubtful) == (1, False)
