"""Tracking of defects in image coordinates, for frames without depth.

It serves a single camera, and stereo pairs without a matched surface. A defect that leaves the
view is dropped: this bounds the memory, and the next part may have a crack at the same position.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from weldsight.array_types import Floats, Mask
from weldsight.defects.class_names import is_crack_like
from weldsight.defects.optical_flow import FlowImage, estimate_homography
from weldsight.geometry.boxes import (
    compute_box_areas,
    compute_intersection_areas,
    compute_iou,
    compute_mask_coverage,
)
from weldsight.inspection.findings import Finding
from weldsight.inspection.stereo.sequence.defect_track import (
    MAX_MISS_COUNT,
    MAX_OBSERVATION_COUNT,
    MAX_OCCLUDED_FRACTION,
    MAX_TRACK_COUNT,
    MAX_UNREGISTERED_COUNT,
    is_transient,
)
from weldsight.inspection.stereo.sequence.tracked_defect import DefectTrackerUpdate

# Tuned values are empirical.
_BOX_MARGIN_RATIO = 0.01  # Of the frame's longer side: the registration error.
_MIN_INTERSECTION_RATIO = 0.3  # Of the smaller box, for a finding to match a track.
_MIN_DUPLICATE_IOU = 0.5  # For two crack-like boxes in one frame to be the same line.
_BOX_CORNER_INDICES = [[0, 1], [2, 1], [2, 3], [0, 3]]
_BOX_MARGIN_SIGNS = np.array([-1, -1, 1, 1])


class ImageDefectTrack:
    """The findings of one defect in successive frames. It implements `TrackedDefect`."""

    def __init__(self, box_px: Floats, rejects_transients: bool) -> None:
        self.box_px = box_px  # In the latest frame.
        self.is_in_view = True
        self.is_confirmed = False
        self.view_count = 0  # Frames in which its position was visible.
        self.miss_count = 0  # Frames since its last observation.
        self._observation_count = 0
        self._best: list[Finding] = []  # In ascending rank.
        self._rejects_transients = rejects_transients

    def add_finding(self, finding: Finding, box_px: Floats) -> None:
        """Add an observation from the latest frame."""
        if is_crack_like(finding.label):  # A box may hold only a fragment of the line.
            boxes_px = np.array([self.box_px, box_px])
            box_px = np.r_[boxes_px.min(0)[:2], boxes_px.max(0)[2:]]
        self.box_px, self.miss_count = box_px, 0
        self._observation_count += 1
        self.is_confirmed |= not finding.doubtful
        self._best = sorted([*self._best, finding], key=_get_rank)[-MAX_OBSERVATION_COUNT:]

    def accepts_label(self, label: str) -> bool:
        """Return whether a finding of class `label` can belong to this track."""
        track_label = self._best[-1].label
        return label == track_label or (is_crack_like(label) and is_crack_like(track_label))

    def build_finding(self) -> Finding | None:
        """Return the best finding: of median diameter, or else of maximum length or score."""
        top_rank = _get_rank(self._best[-1])
        is_rare = is_transient(self._observation_count, self.view_count, is_measured=top_rank[0])
        if self._rejects_transients and is_rare and not self.is_confirmed:
            return None
        peers = [finding for finding in self._best if _get_rank(finding) == top_rank]
        peers.sort(key=lambda peer: peer.sizes.diameter or peer.sizes.length or (peer.score or 0,))
        best = peers[len(peers) // 2 if peers[0].sizes.diameter else -1]
        return replace(best, doubtful=not self.is_confirmed, frame_count=self._observation_count)


class _ReferenceFrame(NamedTuple):
    flow_image: FlowImage
    tracks: list[ImageDefectTrack]


class ImageTracker:
    """Associates boxes between frames, by a homography from optical flow.

    With `rejects_transients`, an unconfirmed defect that most frames lack has no finding.
    """

    def __init__(self, *, rejects_transients: bool = True) -> None:
        self._rejects_transients = rejects_transients
        self._references = deque[_ReferenceFrame](maxlen=MAX_UNREGISTERED_COUNT + 1)

    def add_frame(
        self, findings: list[Finding], flow_image: FlowImage, occluded: Mask
    ) -> DefectTrackerUpdate:
        """Add the next frame's findings. `occluded` is its (H, W) mask of uninspected pixels."""
        self._mark_out_of_view()
        predicted = self._predict_tracks(flow_image, occluded.shape)
        is_continuous = predicted is not None or not self._references
        if predicted is None:
            predicted = []
        else:
            self._references.clear()
        margin_px = _BOX_MARGIN_RATIO * max(occluded.shape)
        observed = self._associate_findings(_remove_duplicates(findings), predicted, margin_px)
        missed = [track for track in predicted if 0 < track.miss_count < MAX_MISS_COUNT]
        tracks = observed + missed
        boxes_px = np.reshape([track.box_px for track in tracks], (-1, 4))
        for track, fraction in zip(tracks, compute_mask_coverage(boxes_px, occluded), strict=True):
            track.is_in_view = True
            if fraction < MAX_OCCLUDED_FRACTION or track.miss_count == 0:
                track.view_count += 1
        self._references.append(_ReferenceFrame(flow_image, tracks[:MAX_TRACK_COUNT]))
        return DefectTrackerUpdate(observed, is_continuous)

    def end_tracks(self) -> None:
        """Drop all tracks, so that the next frame starts a new sequence."""
        self._mark_out_of_view()
        self._references.clear()

    def _mark_out_of_view(self) -> None:
        for reference in self._references:
            for track in reference.tracks:
                track.is_in_view = False

    def _predict_tracks(
        self, flow_image: FlowImage, shape: tuple[int, ...]
    ) -> list[ImageDefectTrack] | None:
        """Move the tracks into the new frame, and return those inside it; None without a match."""
        if not flow_image.valid_mask.any():  # Optical flow would report no motion.
            return None
        max_box_px = shape[::-1] * 2
        for reference in self._references:
            homography = estimate_homography(reference.flow_image, flow_image)
            if homography is None:
                continue
            for track in reference.tracks:
                corners_px = track.box_px[_BOX_CORNER_INDICES][None]
                corners_px = np.asarray(cv2.perspectiveTransform(corners_px, homography)[0], float)
                track.box_px = np.r_[corners_px.min(0), corners_px.max(0)].clip(0, max_box_px)
                track.miss_count += 1
            return [track for track in reference.tracks if compute_box_areas(track.box_px) > 0]
        return None

    def _associate_findings(
        self, findings: list[Finding], tracks: list[ImageDefectTrack], margin_px: float
    ) -> list[ImageDefectTrack]:
        """Match findings to tracks one to one, greedily by IoU. Return each finding's track."""
        boxes_px = np.reshape([finding.box_px for finding in findings], (-1, 4)).astype(float)
        margins_px = margin_px * _BOX_MARGIN_SIGNS
        new_px = boxes_px + margins_px
        old_px = np.reshape([track.box_px for track in tracks], (-1, 4)) + margins_px
        smaller_areas = np.minimum(compute_box_areas(new_px)[:, None], compute_box_areas(old_px))
        intersections = compute_intersection_areas(new_px, old_px)
        candidates = np.argwhere(intersections > _MIN_INTERSECTION_RATIO * smaller_areas).tolist()
        ious = compute_iou(new_px, old_px)
        matches: dict[int, ImageDefectTrack] = {}
        for index, track_index in sorted(candidates, key=lambda indices: -ious[*indices]):
            track = tracks[track_index]
            is_unmatched = index not in matches and track not in matches.values()
            if is_unmatched and track.accepts_label(findings[index].label):
                matches[index] = track
        observed = []
        for index, (finding, box_px) in enumerate(zip(findings, boxes_px, strict=True)):
            track = matches.get(index) or ImageDefectTrack(box_px, self._rejects_transients)
            track.add_finding(finding, box_px)
            observed.append(track)
        return observed


def _get_rank(finding: Finding) -> tuple[bool, bool, bool]:
    """Return a sort key: measured, then confirmed, then complete."""
    sizes = finding.sizes
    return bool(sizes.diameter or sizes.length), not finding.doubtful, not sizes.partial


def _remove_duplicates(findings: list[Finding]) -> list[Finding]:
    """Keep the best box of each line: one may be detected as a crack and as a lack of fusion."""
    unique: list[Finding] = []
    for finding in sorted(findings, key=lambda item: (item.doubtful, -(item.score or 0))):
        if not any(_is_same_line(other, finding) for other in unique):
            unique.append(finding)
    return unique


def _is_same_line(first: Finding, second: Finding) -> bool:
    if not (is_crack_like(first.label) and is_crack_like(second.label)):
        return False
    boxes_px = np.array([first.box_px, second.box_px])
    return bool(compute_iou(boxes_px, boxes_px)[0, 1] > _MIN_DUPLICATE_IOU)
