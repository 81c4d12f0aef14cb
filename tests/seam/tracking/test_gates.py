"""The gates on a jump of the gap, and on the first point after coasting."""

import numpy as np
import pytest
from support import RIG, compute_error_mm, render_joint

from weldsight import SeamTracker
from weldsight.seam.joints.result import JointFit
from weldsight.seam.profile.surfaces import PointEstimate
from weldsight.seam.tracking.coordinate_spaces import ImageSpace
from weldsight.seam.tracking.track import CoastingLimits, SeamTrack
from weldsight.sensor.profile_plane import MetricProfilePlane
from weldsight.simulation.joints import Joint

PLANE = MetricProfilePlane(RIG, is_vertical=False)
MM_PER_PX = 0.06


def list_acceptances(measurements, live):
    """Gate butt joints, each given as (x_mm, gap_mm), or as None for a frame without one."""
    track, acceptances, space = None, [], ImageSpace()
    for measurement in measurements:
        track = track and track.predict(space)
        if measurement is None:
            continue
        x_mm, gap_mm = measurement
        point = PointEstimate(complex(720 + x_mm / MM_PER_PX, 540), 0.2 + 0.1j)
        fit = JointFit(("butt",), point, 1j, (0, 0), gap=gap_mm)
        if track:
            track, cause = track.correct(fit, PLANE, space, gates_dimensions=live)
        else:
            track, cause = SeamTrack.from_fit(fit, space, 1440, CoastingLimits(30, 25)), None
        acceptances.append(cause is None)
    return acceptances


@pytest.mark.parametrize(("rig", "live"), [(RIG, False), (RIG, True), (None, False)])
def test_spot_on_gap_edge_gives_no_point_until_track_is_lost(rig, live):
    tracker = SeamTracker("butt", rig, coast_frames=4, live=live)
    sample = render_joint(Joint("butt", 3, gap_mm=1))
    occluded = sample.frame.copy()
    occluded[:, 720:770] = np.median(occluded)
    seams = []
    for frame in [sample.frame] * 2 + [occluded] * 3 + [sample.frame] + [occluded] * 5:
        tracker.memory = tracker.memory  # As in the cell, which serializes the state in each frame.
        seams.append(tracker(frame))
    assert [seam.status for seam in seams] == [
        *["tracking"] * 2,
        *["coasting"] * 3,
        "tracking",
        *["coasting"] * 4,
        "lost",
    ]
    assert {seam.cause for seam in seams} == {None, "uncertain"}
    assert not rig or max(compute_error_mm(seam, sample) for seam in seams[:-1]) < 0.05


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    ("before", "after"), [((0, 1), (0.4, 1.8)), ((0, 3), (1, 1)), ((0, None), (0.6, 1.2))]
)
def test_gap_jump_that_moves_point_is_rejected_throughout(before, after, live):
    assert list_acceptances([before] * 5 + [after] * 30, live) == [True] * 5 + [False] * 30


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    "measurements",
    [
        pytest.param([(0.075 * step, 1 + 0.15 * step) for step in range(20)], id="one edge tapers"),
        pytest.param([(0, 1)] * 5 + [None] * 20 + [(0.4, 1.8)] * 5, id="tapers under a tack"),
        pytest.param([(0, 1)] * 5 + [(0, 3)] * 5, id="both edges jump"),
        pytest.param([(0, 1)] * 5 + [(0.1, 3)] + [(-0.1, 1)] * 5, id="one outlier"),
    ],
)
def test_other_gap_changes_cost_at_most_two_frames(measurements, live):
    acceptances = list_acceptances(measurements, live)
    assert acceptances.count(False) <= (2 if live else 0)
    assert acceptances[-1]


def test_deviation_after_coasting_needs_second_frame():
    before_tack = [(0, 1)] * 8 + [None] * 20
    assert list_acceptances([*before_tack, (1.8, 1), (0, 1)], live=False)[-2:] == [False, True]
    assert list_acceptances([*before_tack, (1.8, 1), (1.8, 1)], live=False)[-2:] == [False, True]
    assert list_acceptances([*before_tack, (1.8, 1), (-1.8, 1)], live=False)[-2:] == [False, False]
