"""Incremental tracking of defects through stereo pairs, for both `inspect` and `run`."""

from collections import deque

import numpy as np

from weldsight.array_types import Floats
from weldsight.inspection.stereo.pair_result import StereoPairResult
from weldsight.inspection.stereo.sequence.defect_track import MAX_UNREGISTERED_COUNT
from weldsight.inspection.stereo.sequence.image_tracker import ImageTracker
from weldsight.inspection.stereo.sequence.registration import RegisteredPair, register_pairs
from weldsight.inspection.stereo.sequence.segment import SequenceSegment
from weldsight.inspection.stereo.sequence.tracked_defect import DefectTrackerUpdate
from weldsight.inspection.stereo.verification import DetectionVerifier
from weldsight.inspection.stereo.visualization import attach_thumbnail

_MAX_REFERENCE_COUNT = 4  # A segment survives three unregistered pairs in a row; empirical.


class SequenceTracker:
    """Registers each pair to one of the latest few, and merges its findings into tracks.

    A pair that overlaps none of them starts a new segment. A caller that runs indefinitely calls
    `discard_history` after each pair, which bounds the memory and the time per pair.

    Attributes:
        segment: The segment of the latest pair, or None before the first.
    """

    def __init__(self, verifier: DetectionVerifier) -> None:
        self.segment: SequenceSegment | None = None
        self._verifier = verifier
        self._index = -1  # Of the latest pair.
        self._references = deque[tuple[SequenceSegment, RegisteredPair]]()  # Newest first.
        self._last_motion: Floats | None = None
        # Without depth no finding can be verified, so none is rejected for being unconfirmed.
        self._image_tracker = ImageTracker(rejects_transients=False)

    def add_pair(self, pair: StereoPairResult) -> DefectTrackerUpdate:
        """Add the next pair. One without a surface is tracked in its left image only."""
        self._index += 1
        registration = self._register_pair(pair)
        is_continuous = registration is not None or self._index == 0
        if registration is None:
            registration = SequenceSegment(self._index, pair.name), np.eye(4)
        self.segment, weld_from_camera = registration
        if not pair.mm_per_px:
            findings = [attach_thumbnail(finding, pair) for finding in pair.findings]
            update = self._image_tracker.add_frame(findings, pair.flow_image, pair.occluded)
            return DefectTrackerUpdate(update.observed, is_continuous)
        self._image_tracker.end_tracks()
        current = RegisteredPair(pair, weld_from_camera, self._index)
        self._add_reference(self.segment, current)
        return DefectTrackerUpdate(self.segment.add_pair(current, self._verifier), is_continuous)

    def discard_history(self) -> None:
        """Finalize the defects that have left the view, and drop the surface that has.

        A defect that returns to the view starts a new track, as it may be on the next part.
        """
        for segment, reference in self._references:
            if reference.index == self._index:
                segment.discard_history(reference)
            elif self._index - segment.last_index > MAX_UNREGISTERED_COUNT:
                segment.discard_all()

    def _register_pair(self, pair: StereoPairResult) -> tuple[SequenceSegment, Floats] | None:
        """Return the segment that `pair` overlaps and its `weld_from_camera`, or None."""
        predicted, self._last_motion = self._last_motion, None
        if not pair.mm_per_px:
            return None
        # Older segments come first, because a newer one may have been started by an arc flash.
        for segment, reference in sorted(self._references, key=lambda item: item[0].first_index):
            motion = register_pairs(reference.pair, pair, predicted)
            if motion is not None:
                self._last_motion = motion
                return segment, reference.weld_from_camera @ np.linalg.inv(motion)
            predicted = None
        return None

    def _add_reference(self, segment: SequenceSegment, current: RegisteredPair) -> None:
        self._references.appendleft((segment, current))
        if len(self._references) > _MAX_REFERENCE_COUNT:
            oldest_segment, _ = self._references.pop()
            if all(other is not oldest_segment for other, _ in self._references):
                oldest_segment.release_keyframes()
