"""Association and fusion of observations with exactly known geometry."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weldsight.geometry.transforms import rotvec_to_transform, transform_points
from weldsight.inspection.findings import Finding, Measurement, Sizes
from weldsight.inspection.stereo.sequence.defect_track import DefectTrack
from weldsight.inspection.stereo.sequence.observation import DefectObservation, compute_match_cost
from weldsight.inspection.stereo.sequence.registration import RegisteredPair

PIPE_RADIUS_MM = 40


def observe_crack(start_mm, end_mm, open_ends=(False, False), shift_mm=0.0, is_reversed=False):
    """Return part of a crack around a pipe, from a camera pose that depends on the part."""
    angles = np.linspace(start_mm, end_mm, int(4 * (end_mm - start_mm))) / PIPE_RADIUS_MM
    points_mm = PIPE_RADIUS_MM * np.column_stack([np.sin(angles), 0 * angles, 4 - np.cos(angles)])
    order = slice(None, None, -1 if is_reversed else 1)
    points_mm = points_mm[order] + (0, shift_mm, 0)
    rotation_rad, translation_mm = np.array([0, -angles.mean(), 0]), np.array([start_mm, 0, 0])
    weld_from_camera = rotvec_to_transform(rotation_rad, translation_mm)
    sizes = Sizes(
        length=Measurement(end_mm - start_mm, 0.1),
        partial=any(open_ends),
        path_mm=transform_points(np.linalg.inv(weld_from_camera), points_mm),
    )
    finding = Finding("crack", "stereo", "a", sizes, score=0.9)
    return DefectObservation(
        finding, weld_from_camera, None, points_mm, gate_mm=0.8, open_ends=open_ends[order]
    )


def observe_blob(diameter_mm, x_mm=0.0, label="pore"):
    sizes = Sizes(diameter=Measurement(diameter_mm, 0.03))
    finding = Finding(label, "stereo", "a", sizes, score=0.9)
    points_mm = np.array([[x_mm, 0, 150]])
    return DefectObservation(
        finding, np.eye(4), None, points_mm, gate_mm=0.5, open_ends=(False, False)
    )


def make_source(index):
    return RegisteredPair(pair=None, weld_from_camera=np.eye(4), index=index)


def fuse_into_finding(first, *others):
    """Assert that all observations match one track, and return its finding."""
    track = DefectTrack(first, make_source(0))
    assert compute_match_cost(track.reference, first) < 1
    for index, observation in enumerate(others, start=1):
        assert compute_match_cost(track.reference, observation) < 1
        track.add_observation(observation, make_source(index))
    return track.fuse_observations().finding


@given(st.floats(10, 20), st.floats(26, 36), st.lists(st.booleans(), min_size=3, max_size=3))
def test_crack_fragments_are_merged(first_end_mm, second_end_mm, is_reversed):
    finding = fuse_into_finding(
        observe_crack(0, first_end_mm, (False, True), 0, is_reversed[0]),
        observe_crack(first_end_mm - 5, second_end_mm, (True, True), 0.2, is_reversed[1]),
        observe_crack(second_end_mm - 5, 45, (True, False), -0.1, is_reversed[2]),
    )
    # Each of the two merges is accurate to the vertex spacing of 0.25 mm.
    assert finding.sizes.length.mm == pytest.approx(45, abs=0.5)
    assert finding.carried
    assert not finding.sizes.partial


def test_crack_with_unobserved_end_stays_partial():
    finding = fuse_into_finding(
        observe_crack(0, 20, open_ends=(False, True)), observe_crack(12, 30, open_ends=(True, True))
    )
    assert round(finding.sizes.length.mm) == 30
    assert finding.sizes.partial


def test_repeated_observation_adds_no_length():
    observations = [observe_crack(0, 20, (False, True), shift) for shift in (0, 0.3, -0.3, 0.1)]
    assert fuse_into_finding(*observations).sizes.length.mm == 20


def test_complete_observation_outranks_fragments():
    finding = fuse_into_finding(
        observe_crack(0, 18, open_ends=(False, True)),
        observe_crack(0, 25),
        observe_crack(4, 9),
        observe_crack(3, 8),
    )
    assert finding.sizes.length.mm == 25
    assert not finding.carried


def test_pore_diameter_is_robust_to_outliers():
    observations = map(observe_blob, [1.5, 0.7, 1.52, 3, 1.49])
    assert fuse_into_finding(*observations).sizes.diameter.mm == 1.5


def test_each_source_pair_is_counted_once():
    first_source, second_source = make_source(0), make_source(1)
    track = DefectTrack(observe_blob(1), first_source)
    for source in (second_source, first_source):
        track.add_observation(observe_blob(1), source)
    assert (track.frame_count, track.confirmed_count) == (2, 2)


def test_neighbors_and_other_classes_do_not_match():
    assert compute_match_cost(observe_blob(1), observe_blob(1, x_mm=1.2)) > 1
    assert compute_match_cost(observe_blob(1), observe_blob(1, label="spatter")) > 1
    assert compute_match_cost(observe_crack(0, 20), observe_crack(0, 20, shift_mm=2)) > 1
