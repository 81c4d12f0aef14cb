"""Conversion of a model's predictions to editable label shapes, with an uncertainty score."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Size
from weldsight.defects.detector import DefectDetector
from weldsight.defects.result import Defects
from weldsight.io.datasets.labelme_writer import DraftShape
from weldsight.runtime.devices import Device
from weldsight.stripe.detection import StripeDetection
from weldsight.stripe.finder import OrientationChoice, StripeFinder

# Each fraction is relative to the image's shorter side, and has a floor for small images.
# The simplification tolerance is about an eighth of LINE_WIDTH_FRACTION; the rest are empirical.
_SIMPLIFY_TOLERANCE_FRACTION = 0.0015
_MIN_SIMPLIFY_TOLERANCE_PX = 0.7
_SPLIT_GAP_FRACTION = 0.012  # A larger gap between points starts a new polyline.
_MIN_SPLIT_GAP_PX = 3
_SHORT_SEGMENT_FRACTION = 0.01  # A segment with no more points than this is dropped.
_MIN_SHORT_SEGMENT_POINTS = 2

_MIN_DETECTION_SCORE = 0.08  # Admits detections below their class's threshold. Empirical.
_MIN_CLASS_THRESHOLD = 1e-3  # Avoids division by zero.
_UNCERTAINTY_DETECTION_COUNT = 3  # Detections that an image's uncertainty averages. Empirical.


@dataclass(frozen=True, eq=False)
class PseudoLabel:
    """The shapes that a model predicts for one image."""

    shapes: list[DraftShape]
    uncertainty: float  # In [0, 1].
    is_ambiguous: bool = False  # There are no shapes, because there are several candidates.

    @property
    def is_empty(self) -> bool:
        """Whether the model detected nothing."""
        return not (self.shapes or self.is_ambiguous)


# The first phase of a `pipelines.runner.TwoPhaseStep`: it may run in any thread, and the function
# that it returns must be called in frame order.
type PseudoLabeler = Callable[[Image], Callable[[], PseudoLabel]]


def build_stripe_labeler(
    orientation: OrientationChoice, model: str | Path, device: Device
) -> PseudoLabeler:
    """Return a labeler that draws the stripe's center line as polylines.

    The uncertainty is the fraction of the frame's length without a confident center point.
    """
    finder = StripeFinder(orientation, model=model, device=device, threads=1)

    def build_label(finish_detection: Callable[[], StripeDetection]) -> PseudoLabel:
        stripe, _ = finish_detection()
        if stripe.status == "lost":
            return PseudoLabel(
                shapes=[], uncertainty=1.0, is_ambiguous=stripe.cause == "multiple_stripes"
            )
        confident_fraction = stripe.coverage * (1 - stripe.uncertainty.mean())
        shapes = build_line_strips(stripe.points_px, stripe.frame_size_px)
        return PseudoLabel(shapes, uncertainty=float(1 - confident_fraction))

    return lambda image: partial(build_label, finder.begin(image))


def build_line_strips(points_px: Floats, size_px: Size) -> list[DraftShape]:
    """Return a simplified polyline for each contiguous segment of an (N, 2) center line."""
    side_px = min(size_px)
    max_gap_px = max(_MIN_SPLIT_GAP_PX, _SPLIT_GAP_FRACTION * side_px)
    short_segment_points = max(_MIN_SHORT_SEGMENT_POINTS, _SHORT_SEGMENT_FRACTION * side_px)
    tolerance_px = max(_MIN_SIMPLIFY_TOLERANCE_PX, _SIMPLIFY_TOLERANCE_FRACTION * side_px)
    steps_px = np.linalg.norm(np.diff(points_px, axis=0), axis=1)
    shapes = []
    for segment_px in np.split(points_px, np.flatnonzero(steps_px > max_gap_px) + 1):
        if len(segment_px) > short_segment_points:
            vertices_px = cv2.approxPolyDP(
                segment_px.astype(np.float32), tolerance_px, closed=False
            )
            shapes.append(DraftShape("stripe", "linestrip", np.reshape(vertices_px, (-1, 2))))
    return shapes


def build_defect_labeler(model: str | Path, device: Device) -> PseudoLabeler:
    """Return a labeler that draws a rectangle for each detection at or above its threshold.

    The uncertainty measures how close the most ambiguous scores are to their class thresholds,
    from either side.
    """
    detector = DefectDetector(_MIN_DETECTION_SCORE, model, device, threads=1)

    def build_label(defects: Defects) -> PseudoLabel:
        thresholds = [
            max(detector.card.thresholds[label], _MIN_CLASS_THRESHOLD) for label in defects.labels
        ]
        ratios = defects.scores / thresholds
        shapes = [
            DraftShape(label, "rectangle", box_px.reshape(2, 2))
            for label, box_px, ratio in zip(defects.labels, defects.boxes_px, ratios, strict=True)
            if ratio >= 1
        ]
        ambiguities = np.sort(np.minimum(ratios, 1 / ratios))[-_UNCERTAINTY_DETECTION_COUNT:]
        return PseudoLabel(shapes, float(ambiguities.sum() / _UNCERTAINTY_DETECTION_COUNT))

    return lambda image: partial(build_label, detector(image))
