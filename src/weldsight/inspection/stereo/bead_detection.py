"""Detection of a weld bead in a height map.

An unwelded joint has no defects, so acceptance requires evidence of a bead. Weld metal lies above
the linear extrapolations of the plates on both sides. A bare plate, pipe, step, groove or corner
does not. The search runs on a grid of 1 mm cells, so lengths in mm are also cell counts.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats

# Tuned values are empirical unless a comment gives their origin.
MIN_BEAD_HEIGHT_MM = 0.6  # The matcher's errors on bare metal rarely reach it.
CORNER_ROUNDING_MM = 0.8  # Height that the matcher adds to a corner, per unit of slope change.
_AVERAGING_LENGTH_MM = 11  # Of the moving average along the bead.
_MIN_RUN_LENGTH_MM = 15  # Over which that average must exceed the minimum height.
MIN_BEAD_LENGTH_MM = _AVERAGING_LENGTH_MM + _MIN_RUN_LENGTH_MM - 1
_MIN_FAINT_HEIGHT_MM = 0.3  # The lowest bead that a laser scan detects.
_MIN_FAINT_RUN_LENGTH_MM = 5
_ANGLE_STEP_DEG = 6
_ANGLES_DEG = sorted(range(-90, 90, _ANGLE_STEP_DEG), key=abs)
# Near and far offsets from the centerline at which the plates are sampled, for several widths.
_PLATE_RANGES_MM = ((4, 9), (7, 11), (6, 12), (9, 16), (13, 22))
_PADDING_MM = _PLATE_RANGES_MM[-1][1]


class BeadCandidate(NamedTuple):
    """A straight length of bead, in a height map of 1 mm cells that is rotated to lie along it."""

    heights_mm: Floats
    map_from_rotated: Floats  # (2, 3) from its cells to millimeters from the original map's corner.
    seeds: NDArray[np.intp]  # (N, 2) columns and rows on the bead.
    plate_range_mm: tuple[int, int]  # Near and far offsets of the plates, on both sides.
    is_faint: bool  # Too low or too short to prove a bead; it only locates a possible one.


class _RotatedMap(NamedTuple):
    """A height map of 1 mm cells, rotated so that a bead would run along its rows."""

    heights_mm: Floats
    rotated_from_map: Floats  # (2, 3)
    prominences_mm: Floats  # (len(_PLATE_RANGES_MM), H, W) above the plates; 0 outside a bead.


def find_bead(heights_mm: Floats, cell_mm: float) -> BeadCandidate | None:
    """Return the most prominent bead of an (H, W) height map, or None if it has none."""
    extent_mm = np.multiply(heights_mm.shape[::-1], cell_mm)
    size = np.ceil(extent_mm).astype(int)
    resized = cv2.resize(heights_mm.astype(np.float32), size.tolist(), interpolation=cv2.INTER_AREA)
    coarse_mm = np.asarray(resized, np.float32)
    rotated = _align_with_bead(coarse_mm, MIN_BEAD_HEIGHT_MM, _MIN_RUN_LENGTH_MM)
    is_faint = rotated is None
    if is_faint:
        rotated = _align_with_bead(coarse_mm, _MIN_FAINT_HEIGHT_MM, _MIN_FAINT_RUN_LENGTH_MM)
    if rotated is None:
        return None
    range_index = int(rotated.prominences_mm.max(1).sum(1).argmax())
    row = int(rotated.prominences_mm[range_index].sum(1).argmax())
    columns = np.flatnonzero(rotated.prominences_mm[range_index, row])
    map_from_rotated = np.asarray(cv2.invertAffineTransform(rotated.rotated_from_map), float)
    map_from_rotated[:, 2] += 0.5
    return BeadCandidate(
        heights_mm=rotated.heights_mm,
        map_from_rotated=map_from_rotated * (extent_mm / size)[:, None],
        seeds=np.column_stack([columns, np.full_like(columns, row + _PADDING_MM)]),
        plate_range_mm=_PLATE_RANGES_MM[range_index],
        is_faint=is_faint,
    )


def _align_with_bead(
    heights_mm: Floats, min_height_mm: float, min_length_mm: int
) -> _RotatedMap | None:
    """Find the first angle with a bead, and maximize its prominence by hill climbing."""

    @cache
    def build_rotated_map(angle_deg: int) -> _RotatedMap:
        rotated_mm, rotated_from_map = _rotate_heights(heights_mm, angle_deg)
        prominences_mm = np.nan_to_num(_compute_prominences_mm(rotated_mm))
        is_high = (prominences_mm > min_height_mm).reshape(-1, prominences_mm.shape[2])
        kernel = np.ones((1, min_length_mm), np.uint8)
        is_bead = cv2.erode(is_high.view(np.uint8), kernel, borderValue=0)
        prominences_mm = prominences_mm * is_bead.reshape(prominences_mm.shape)
        return _RotatedMap(rotated_mm, rotated_from_map, prominences_mm)

    def compute_score(angle_deg: int) -> float:
        return float(build_rotated_map(angle_deg).prominences_mm.sum(2).max(initial=0))

    if (angle_deg := next(filter(compute_score, _ANGLES_DEG), None)) is None:
        return None
    for step_deg in (_ANGLE_STEP_DEG, -_ANGLE_STEP_DEG):
        while compute_score(angle_deg + step_deg) > compute_score(angle_deg):
            angle_deg += step_deg
    return build_rotated_map(angle_deg)


def _rotate_heights(heights_mm: Floats, angle_deg: float) -> tuple[Floats, Floats]:
    """Return the uncropped rotated map, padded with NaN rows, and the (2, 3) transform to it."""
    height, width = heights_mm.shape
    transform = cv2.getRotationMatrix2D((width / 2, height / 2), angle_deg, 1)
    size = (abs(transform[:, :2]) @ (width, height) + (0, 2 * _PADDING_MM)).astype(int)
    transform[:, 2] += (size - (width, height)) / 2
    rotated_mm = cv2.warpAffine(heights_mm, transform, size.tolist(), borderValue=[np.nan])
    return np.asarray(rotated_mm), np.asarray(transform)


def _compute_prominences_mm(heights_mm: Floats) -> Floats:
    """Return the row-averaged heights above the plates for each range, without the padding."""
    # The running sum of `cv2.blur` would propagate a NaN through the whole row.
    row_kernel = np.full(_AVERAGING_LENGTH_MM, 1 / _AVERAGING_LENGTH_MM)
    means_mm = cv2.sepFilter2D(heights_mm, -1, row_kernel, np.full(2, 1 / 2))

    def shift_rows(offset: int) -> Floats:
        return np.asarray(means_mm[_PADDING_MM + offset : len(means_mm) - _PADDING_MM + offset])

    prominences_mm = []
    for near, far in _PLATE_RANGES_MM:
        near_heights_mm = np.array([shift_rows(near), shift_rows(-near)])
        slopes = (near_heights_mm - [shift_rows(far), shift_rows(-far)]) / (far - near)
        above_plates_mm = shift_rows(0) - (near_heights_mm + near * slopes).max(0)
        prominences_mm.append(above_plates_mm - CORNER_ROUNDING_MM * abs(slopes.sum(0)))
    return np.array(prominences_mm)
