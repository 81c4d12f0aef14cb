"""Tracking and publication of synthetic findings on a moving plate."""

import weakref

import cv2
import numpy as np
import pytest

from weldsight import Criteria
from weldsight.cell.inspection.alarms import MAX_PUBLISH_DELAY_S, AlarmPublisher, encode_thumbnail
from weldsight.defects.optical_flow import FlowImage
from weldsight.inspection.findings import Finding, Measurement, Sizes
from weldsight.inspection.stereo.sequence.image_tracker import ImageTracker

PLATE = cv2.resize(
    np.random.default_rng(0).integers(256, size=(40, 400, 3), dtype=np.uint8), (1600, 160)
)
FRAME_WIDTH_PX = 240
NO_OCCLUSION = np.zeros((160, FRAME_WIDTH_PX), bool)
LEVEL_C = Criteria(8, "C")  # Allows pores up to 1.6 mm.


def make_finding(label, x_px, diameter_mm=None, partial=False, doubtful=False):
    sizes = Sizes(diameter=diameter_mm and Measurement(diameter_mm, 0.02), partial=partial)
    box_px = np.array([x_px, 60.0, x_px + 20, 80])
    return Finding(label, "stereo", "", sizes, score=0.5, doubtful=doubtful, box_px=box_px)


class AlarmHarness:
    """An image tracker and a publisher, on a simulated clock."""

    def __init__(self):
        self.messages = []
        self.observed = []
        self._tracker = ImageTracker()
        self._publisher = AlarmPublisher(LEVEL_C, self.messages.append)
        self._now_s = 0.0

    def add_frame(self, *findings, offset_px=0, elapsed_s=0.25):
        """Show the plate from `offset_px`, and return each message's label, verdict and alarm."""
        self._now_s += elapsed_s
        frame = np.ascontiguousarray(PLATE[:, offset_px : offset_px + FRAME_WIDTH_PX])
        flow_image = FlowImage.from_image(frame, NO_OCCLUSION)
        self.observed = self._tracker.add_frame(list(findings), flow_image, NO_OCCLUSION).observed
        self._publisher.add_observed(self.observed, self._now_s)
        return [(message.label, message.verdict, message.alarm) for message in self.messages]


@pytest.fixture
def harness():
    return AlarmHarness()


def test_pore_at_frame_edge_is_deferred_until_it_leaves_view(harness):
    assert harness.add_frame(make_finding("pore", 220, 0.6, partial=True)) == []
    for offset_px in (70, 140, 210):
        pore = make_finding("pore", 220 - offset_px, 1.2)
        assert harness.add_frame(pore, offset_px=offset_px) == []
    assert harness.add_frame(offset_px=280) == [("pore", "accept", False)]
    assert harness.messages[0].sizes_mm == {"diameter": 1.2}


@pytest.mark.parametrize(
    ("finding", "expected_verdict", "expected_alarm"),
    [
        (make_finding("pore", 100, 1.6), "review", True),
        (make_finding("pore", 100, 0.6, partial=True), "not assessed", True),
        (make_finding("pore", 100), "not assessed", True),
        (make_finding("lack_of_fusion", 100, doubtful=True), "review", True),
        (make_finding("spatter", 100), "not assessed", False),
    ],
)
def test_finding_that_blocks_acceptance_raises_alarm(
    harness, finding, expected_verdict, expected_alarm
):
    harness.add_frame(finding)
    actual = harness.add_frame(finding, elapsed_s=MAX_PUBLISH_DELAY_S)
    assert actual == [(finding.label, expected_verdict, expected_alarm)]


def test_defect_is_republished_only_when_more_severe(harness):
    for diameter_mm in [1.2] * 3 + [2.0] * 5 + [1.2] * 9:
        pore = make_finding("pore", 100, diameter_mm)
        actual = harness.add_frame(pore, elapsed_s=MAX_PUBLISH_DELAY_S)
    assert actual == [("pore", "accept", False), ("pore", "reject", True)]


def test_adjacent_second_crack_is_published_immediately(harness):
    duplicates = make_finding("crack", 100), make_finding("lack_of_fusion", 101)
    assert len(harness.add_frame(*duplicates)) == 1
    cracks = make_finding("crack", 70), make_finding("crack", 82)
    assert len(harness.add_frame(*cracks, offset_px=30)) == 2


def test_transient_unconfirmed_pore_is_not_published(harness):
    harness.add_frame(make_finding("pore", 100, doubtful=True))
    for _ in range(4):
        harness.add_frame(elapsed_s=1)
    assert harness.messages == []


def test_crack_is_released_after_leaving_view_and_next_part_raises_new_alarm(harness):
    harness.add_frame(make_finding("crack", 20))
    first_track = weakref.ref(harness.observed[0])
    harness.add_frame(offset_px=60)
    assert first_track() is None
    assert harness.add_frame(make_finding("crack", 20)) == [("crack", "reject", True)] * 2


def test_incompressible_thumbnail_fits_size_limit():
    noise = np.random.default_rng(0).integers(256, size=(320, 320, 3), dtype=np.uint8)
    assert len(encode_thumbnail(noise)) <= 24 << 10
