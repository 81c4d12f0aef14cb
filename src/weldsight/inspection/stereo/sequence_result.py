"""The result of inspecting a sequence of stereo pairs: findings, surface maps and coverage gaps."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.inspection.findings import Finding
from weldsight.inspection.stereo.bead_tracing import BeadTrace, trace_bead
from weldsight.inspection.stereo.image_quality import QualityIssue

TOE_TOLERANCE_MM = 0.5  # The accuracy of a toe's position in a height map: one or two cells.
CENTERLINE_TOLERANCE_MM = 2.0  # The centerline's error on simulated beads under 1 mm high.
MIN_BEAD_RADIUS_MM = 1.5  # Half the narrowest bead that a height map resolves.


@dataclass(frozen=True, eq=False)
class SurfaceMap:
    """An orthographic map of the weld on an (H, W) grid of square cells.

    Attributes:
        cell_mm: The side of a cell.
        heights_mm: Toward the camera; NaN where unknown.
        visible: In view and unoccluded in at least one frame.
        occluded: In view, but behind the torch or saturated in every frame.
        rgb: (H, W, 3) mean color.
        finding_cells: The column and row of each finding on this map, by its index.
        quality_issues: A `QualityIssue` where every frame with the cell in view had one.
    """

    cell_mm: float
    heights_mm: Floats
    visible: Mask
    occluded: Mask
    rgb: Image
    finding_cells: dict[int, tuple[float, float]]
    quality_issues: Image | None = None

    @cached_property
    def bead(self) -> BeadTrace | None:
        """The most prominent bead, or None if there is none."""
        return trace_bead(self.heights_mm, self.cell_mm)

    @cached_property
    def bead_issues(self) -> Image:
        """`quality_issues` on the bead only. Elsewhere, smooth or dark plate causes them too."""
        issues = self.quality_issues
        if issues is None:
            return np.zeros_like(self.visible, np.uint8)
        # An inaccurate centerline includes the smooth plate beside a sharp bead in the mask.
        to_usable_mm = self._compute_distances_mm(self.visible & (issues == QualityIssue.NONE))
        is_plate = (issues == QualityIssue.LOW_CONTRAST) & (to_usable_mm <= CENTERLINE_TOLERANCE_MM)
        is_counted = self._bead_mask & ~is_plate
        if self.bead and self.bead.is_faint:  # It may be noise, with the true bead elsewhere.
            is_unambiguous = ~np.isin(issues, (QualityIssue.NONE, QualityIssue.LOW_CONTRAST))
            side = round(2 * MIN_BEAD_RADIUS_MM / self.cell_mm) | 1
            kernel = np.ones((side, side), np.uint8)
            is_wide = cv2.morphologyEx(is_unambiguous.view(np.uint8), cv2.MORPH_OPEN, kernel) > 0
            is_counted = is_counted | is_wide
        return np.asarray(issues * is_counted)

    @cached_property
    def unusable(self) -> Mask:
        """The visible cells that were not inspected: `bead_issues`, those beside them, shadows."""
        if self.quality_issues is None:
            return np.zeros_like(self.visible)
        has_issue = self.quality_issues != QualityIssue.NONE
        to_degraded_mm = self._compute_distances_mm(self.bead_issues > 0)
        to_usable_mm = self._compute_distances_mm(self._bead_mask & ~has_issue)
        is_shadow = self.quality_issues == QualityIssue.SHADOW
        return np.asarray(is_shadow | (has_issue & (to_degraded_mm < to_usable_mm)))

    @cached_property
    def _bead_mask(self) -> Mask:
        """The cells between the toes, or all visible cells if no bead was traced."""
        if self.bead is None:
            return self.visible
        centerline = np.zeros_like(self.visible, np.uint8)
        points = self.bead.points_mm[self.bead.is_in_view] / self.cell_mm
        cv2.polylines(centerline, [points.astype(np.int32)], False, [1])
        radius_mm = max(self.bead.half_width_mm - TOE_TOLERANCE_MM, MIN_BEAD_RADIUS_MM)
        return self.visible & (self._compute_distances_mm(centerline > 0) <= radius_mm)

    def _compute_distances_mm(self, mask: Mask) -> Floats:
        """Return each cell's distance to the nearest cell of `mask`."""
        distances = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 5)
        return np.asarray(distances.astype(float) * self.cell_mm)


@dataclass(frozen=True, eq=False)
class SequenceResult:
    """The stereo inspection of one weld.

    Attributes:
        findings: One for each defect.
        frame_count: The number of pairs.
        maps: The inspected surface. A pipe or a long weld has several maps.
        overview_images: A few annotated left frames, by the pair's name.
        gaps: A sentence for each reason why part of the weld was not inspected.
    """

    findings: list[Finding]
    frame_count: int
    maps: list[SurfaceMap]
    overview_images: dict[str, Image]
    gaps: list[str]
