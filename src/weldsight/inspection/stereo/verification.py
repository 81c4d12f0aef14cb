"""Verification of the detector's boxes by stereo measurement."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import compress
from threading import Lock
from typing import NamedTuple

import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.defects.class_names import is_crack_like
from weldsight.defects.detector import DefectDetector
from weldsight.defects.result import Defects
from weldsight.geometry.boxes import compute_iou
from weldsight.geometry.transforms import transform_points
from weldsight.inspection.findings import Finding, Sizes
from weldsight.inspection.stereo.measurement import measure_defect
from weldsight.inspection.stereo.measurement.blob_detection import (
    detect_dark_blobs,
    verify_candidate,
)
from weldsight.inspection.stereo.measurement.cracks import get_line_type
from weldsight.inspection.stereo.pair_result import StereoPairResult
from weldsight.stereo.stereo_pair import StereoPair

# Tuned values are empirical. Score ratios are relative to the class's detection threshold.
# From these, a detection is measured. Lack of fusion needs more, as a sound toe resembles it.
_MIN_SCORE_RATIOS = {"crack": 0.2, "lack_of_fusion": 0.6, "pore": 0.6}
_MIN_UNVERIFIED_SCORE_RATIO = 0.8  # Keeps a detection that its measurement does not confirm.
_MIN_MONOCULAR_SCORE_RATIO = 0.6  # Keeps a detection that only the left camera sees.
_MAX_OCCLUDED_FRACTION = 0.25  # Of an unconfirmed detection's box.
_MIN_CANDIDATE_IOU = 0.35  # For a detection to reuse a pore candidate's sizes.
_MIN_DUPLICATE_IOU = 0.5  # For a candidate to be the same pore as a measured detection.


class PoreCandidate(NamedTuple):
    """A pore that was found and measured without the detector."""

    box_px: Floats  # Around its contour.
    sizes: Sizes


def find_pore_candidates(stereo: StereoPair) -> list[PoreCandidate]:
    """Return the dark blobs that stereo measurement confirms as pores."""
    candidates = []
    for box_px in detect_dark_blobs(stereo):
        sizes = measure_defect(stereo, "pore", box_px)
        if verify_candidate(stereo, "pore", sizes):
            candidates.append(PoreCandidate(_compute_contour_box_px(stereo, sizes), sizes))
    return candidates


class DetectionVerifier:
    """Runs the detector at low thresholds, and keeps weak detections that measurement confirms.

    A missed defect ships a bad part, so recall matters more than precision. Threads share one
    detector under a lock, which avoids compiling a second network.
    """

    def __init__(self, detector: DefectDetector) -> None:
        self.card = detector.card
        self._thresholds = detector.thresholds
        self._lock = Lock()
        self._detector = copy(detector)
        self._detector.thresholds = {
            label: threshold * _get_min_score_ratio(label)
            for label, threshold in self._thresholds.items()
        }

    def detect_defects(self, rgb: Image, mm_per_px: float) -> Defects:
        """Return the detections at the low thresholds."""
        with self._lock:
            return self._detector(rgb, mm_per_px)

    def detect_with_mask(self, rgb: Image, occluded: Mask, mm_per_px: float | None) -> Defects:
        """Return the detections at the low thresholds, given the (H, W) occlusion mask."""
        with self._lock:
            return self._detector.detect_with_mask(rgb, occluded, mm_per_px)

    def iter_findings(
        self, pair: StereoPairResult, detections: Defects, candidates: Sequence[PoreCandidate]
    ) -> Iterator[Finding]:
        """Yield the detections that pass verification, then the candidates that match none."""
        candidate_boxes_px = np.reshape([candidate.box_px for candidate in candidates], (-1, 4))
        is_unmatched = np.full(len(candidates), "pore" in self._thresholds)
        for index, label in enumerate(detections.labels):
            box_px = detections.boxes_px[index]
            ious = compute_iou(box_px[None], candidate_boxes_px)[0]
            if label == "pore" and ious.max(initial=0) > _MIN_CANDIDATE_IOU:
                sizes = candidates[ious.argmax()].sizes
            else:
                outlines_px = () if label in ("pore", "spatter") else detections.outline_px(index)
                sizes = measure_defect(pair.stereo, label, box_px, outlines_px)
            score = float(detections.scores[index])
            finding = self.verify_detection(pair, label, box_px, score, sizes)
            if finding is None:
                continue
            # The torch's edge causes false positives, and its area is reported as not inspected.
            if finding.doubtful and detections.hidden_shares[index] > _MAX_OCCLUDED_FRACTION:
                continue
            yield finding
            if label == "pore" and sizes.diameter:
                pore_box_px = _compute_contour_box_px(pair.stereo, sizes)
                ious = compute_iou(pore_box_px[None], candidate_boxes_px)[0]
                is_unmatched &= ious < _MIN_DUPLICATE_IOU
        for box_px, sizes in compress(candidates, is_unmatched):
            if finding := self.verify_detection(pair, "pore", box_px, None, sizes):
                yield finding

    def verify_detection(
        self, pair: StereoPairResult, label: str, box_px: Floats, score: float | None, sizes: Sizes
    ) -> Finding | None:
        """Return a finding for a measured detection, or None if it is rejected.

        `score` is None for a `PoreCandidate`. The finding is doubtful unless the score reaches
        the class's threshold and the measurement confirms it.
        """
        threshold = self._thresholds[label]
        is_verified = verify_candidate(pair.stereo, label, sizes)
        is_monocular = sizes.point_mm is None
        min_ratio = _MIN_MONOCULAR_SCORE_RATIO if is_monocular else _MIN_UNVERIFIED_SCORE_RATIO
        if not (is_verified or (score or 0) >= min_ratio * threshold):
            return None
        is_confirmed = (score or 0) >= threshold and is_verified
        # Only its endpoints distinguish a lack of fusion from a sound toe.
        may_be_toe = get_line_type(label) == "lack_of_fusion" and sizes.partial
        finding = Finding(
            label=label,
            source="stereo",
            frame=pair.name,
            sizes=sizes,
            score=score,
            doubtful=not is_confirmed or may_be_toe,
            learned_from_simulation=label in self.card.simulated_classes,
            box_px=box_px,
        )
        return attach_base_point(finding, pair.base_from_camera)


def attach_base_point(finding: Finding, base_from_camera: Floats | None) -> Finding:
    """Return `finding` with `base_point_mm` set, if both its position and the pose are known."""
    point_mm = finding.sizes.point_mm
    if point_mm is None or base_from_camera is None:
        return finding
    return replace(finding, base_point_mm=transform_points(base_from_camera, point_mm))


def _get_min_score_ratio(label: str) -> float:
    return _MIN_SCORE_RATIOS.get(get_line_type(label) if is_crack_like(label) else label, 1)


def _compute_contour_box_px(stereo: StereoPair, sizes: Sizes) -> Floats:
    assert sizes.path_mm is not None
    contour_px = stereo.camera.rig.require_camera().project_points(sizes.path_mm) + 0.5
    return np.concatenate([contour_px.min(0), contour_px.max(0)])
