"""`Defects`, the detector's result for one image."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from weldsight.annotations import Annotation
from weldsight.array_types import Floats, Mask
from weldsight.defects.masks import trace_outline
from weldsight.defects.occlusion.levels import OcclusionLevel, classify_occlusion
from weldsight.geometry.boxes import compute_iou, compute_mask_coverage

DetectionStatus = Literal["defects", "clear", "not inspected"]


@dataclass(frozen=True, eq=False)
class Defects:
    """N detections, sorted by descending score. A box includes the occluded part of a defect."""

    boxes_px: Floats  # (N, 4) x0, y0, x1, y1, measured at pixel edges
    scores: Floats  # (N,) from 0 to 1
    labels: list[str]
    occluded: Mask  # (H, W) occluded and therefore not inspected
    recovered: Mask  # (H, W) occluded in this frame, but inspected with pixels from nearby frames
    _outline_logits: Floats = field(repr=False)

    def __post_init__(self) -> None:
        count = len(self.labels)
        if self.boxes_px.shape != (count, 4):
            raise ValueError(f"boxes_px must have shape {(count, 4)}, got {self.boxes_px.shape}")
        if self.scores.shape != (count,):
            raise ValueError(f"scores must have shape {(count,)}, got {self.scores.shape}")

    @property
    def status(self) -> DetectionStatus:
        """The overall result. An image is "clear" only if no pixel is occluded."""
        if self.labels:
            return "defects"
        return "not inspected" if self.occluded.any() else "clear"

    @property
    def occluded_share(self) -> float:
        """The fraction of the image that was not inspected."""
        return np.count_nonzero(self.occluded) / self.occluded.size

    @cached_property
    def hidden_shares(self) -> Floats:
        """(N,) fraction of each box that is occluded in this frame, recovered pixels included."""
        return compute_mask_coverage(self.boxes_px, self.occluded | self.recovered)

    @property
    def occlusion(self) -> list[OcclusionLevel]:
        """The occlusion level of each box."""
        return classify_occlusion(self.hidden_shares)

    def outline_px(self, index: int) -> tuple[Floats, ...]:
        """Return a (K, 2) polygon for each visible part of detection `index`, possibly none."""
        return trace_outline(self.boxes_px[index], self._outline_logits, self.occluded)


def is_detected(annotation: Annotation, defects: Defects, min_iou: float = 0.5) -> bool:
    """Return whether a detection of the same class overlaps `annotation` by at least `min_iou`."""
    class_boxes_px = defects.boxes_px[[label == annotation.label for label in defects.labels]]
    return bool(compute_iou(annotation.box_px[None], class_boxes_px).max(initial=0) >= min_iou)
