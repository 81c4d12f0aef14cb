"""Detection of a calibration board's corners in one image."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image, Mask
from weldsight.calibration.corner_refinement import refine_corners
from weldsight.calibration.lattice import find_grid_inliers, find_lattice
from weldsight.calibration.target import CORNER_COUNT_RANGE, CalibrationTarget
from weldsight.imaging.grayscale import convert_to_gray

# The longer side of the image in successive searches. Searching is slow, so only the refinement
# runs at full resolution. The thresholds below are empirical.
SEARCH_SIZES_PX = (640, 1280, 2560)
FINAL_SEARCH_SCALE = 0.7  # After a search above this scale, no larger one follows.
CHESSBOARD_PATCH_RADIUS = 0.4  # Of the refinement, as a fraction of a square.
CHARUCO_PATCH_RADIUS = 0.24  # The same; the patch must not reach the markers' bits.
MIN_CHARUCO_CORNER_COUNT = 8
MIN_CHARUCO_VARIANCE = 0.2  # Across the corners' main axis, in squares^2. One row gives no pose.
MIN_VALID_CORNER_FRACTION = 0.7  # Of a chessboard's corners.
MIN_VALID_BORDER_FRACTION = 0.6  # Of an outer row's corners; below it, the row is removed.
MAX_ASYMMETRY_RATIO = 3  # Of a corner's asymmetry to the median one.
ASYMMETRY_LIMIT_RANGE = (0.05, 0.5)  # The resulting limit is clipped to this range.


@dataclass(frozen=True, eq=False)
class BoardCorners:
    """The corners of a board that were detected in one image."""

    board: CalibrationTarget  # as detected; its size may differ from the specified one
    ids: NDArray[np.intp]  # (N,) row-major indices into the board's corners
    points_px: Floats  # (N, 2)

    @property
    def points_mm(self) -> Floats:
        """The (N, 3) nominal positions in the board's frame."""
        return self.board.compute_corners_mm()[self.ids]

    def coincides_with(self, other: BoardCorners, tolerance_px: float) -> bool:
        """Return whether `other` shows the board in the same pose, regardless of `ids`."""
        fewer, more = sorted((self._complex_points_px, other._complex_points_px), key=len)
        sample_px = fewer[:: len(fewer) // 20 + 1]
        return bool(median(abs(sample_px[:, None] - more).min(axis=1).tolist()) < tolerance_px)

    @cached_property
    def _complex_points_px(self) -> NDArray[np.complex128]:
        """The points as x + iy, which makes comparing all pairs of views several times faster."""
        return np.asarray(self.points_px @ (1, 1j))


def find_corners(image: Image, board: CalibrationTarget) -> BoardCorners | None:
    """Return the subpixel corners of the board in `image`, or None if there is no board.

    A chessboard is detected at its true size, so that part of a large board is never mistaken for
    the smaller `board`.
    """
    gray = convert_to_gray(image).astype(np.float32)
    detect = _detect_charuco if board.charuco else _detect_chessboard
    sizes_px = SEARCH_SIZES_PX[1:] if board.charuco else SEARCH_SIZES_PX
    best = None
    for size_px in sizes_px:
        scale = min(1.0, size_px / max(gray.shape))
        resized = cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for corners in detect(gray, _stretch_contrast(resized), scale, board):
            is_complete = (
                corners.board.columns >= board.columns and corners.board.rows >= board.rows
            )
            if board.charuco or is_complete:
                return corners
            if best is None or len(corners.ids) > len(best.ids):
                best = corners
        if scale > FINAL_SEARCH_SCALE or (best and size_px > SEARCH_SIZES_PX[0]):
            break
    return best


def _detect_chessboard(
    gray: Floats, resized: Image, scale: float, board: CalibrationTarget
) -> Iterator[BoardCorners]:
    """Yield the refined result of each detector that finds a grid in `resized`."""
    for find_grid in (_find_grid_of_any_size, _find_grid_of_given_size, _find_occluded_grid):
        if (coarse_px := find_grid(resized, board)) is None:
            continue
        spacing_px = min(
            np.linalg.norm(np.diff(coarse_px, axis=axis), axis=2).min() for axis in (0, 1)
        )
        radius_px = CHESSBOARD_PATCH_RADIUS * float(spacing_px) / scale
        points_px, asymmetry = refine_corners(gray, _upscale_points(coarse_px, scale), radius_px)
        grid_px = points_px.reshape(coarse_px.shape)
        is_valid = find_grid_inliers(grid_px, _find_symmetric_corners(asymmetry))
        indices = _trim_invalid_borders(is_valid.reshape(grid_px.shape[:2]))
        indices = _orient_grid(grid_px, indices, gray, board)
        ids = np.flatnonzero(is_valid[indices])
        has_valid_size = all(count in CORNER_COUNT_RANGE for count in indices.shape)
        if has_valid_size and len(ids) >= MIN_VALID_CORNER_FRACTION * indices.size:
            detected = replace(board, columns=indices.shape[1], rows=indices.shape[0])
            yield BoardCorners(detected, ids, points_px[indices.ravel()[ids]])


def _find_grid_of_any_size(image: Image, board: CalibrationTarget) -> Floats | None:
    """Return (rows, columns, 2) corners from OpenCV's sector-based detector, or None."""
    found, points_px, meta = cv2.findChessboardCornersSBWithMeta(image, (3, 3), cv2.CALIB_CB_LARGER)
    return np.asarray(points_px, float).reshape(*meta.shape, 2) if found else None


def _find_grid_of_given_size(image: Image, board: CalibrationTarget) -> Floats | None:
    """Use OpenCV's classic detector, which is more robust to blur and small squares."""
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
    found, points_px = cv2.findChessboardCorners(image, (board.columns, board.rows), flags=flags)
    return np.asarray(points_px, float).reshape(board.rows, board.columns, 2) if found else None


def _find_occluded_grid(image: Image, board: CalibrationTarget) -> Floats | None:
    """Use the lattice detector, which tolerates missing corners."""
    return find_lattice(image) if max(image.shape) <= SEARCH_SIZES_PX[1] else None


def _trim_invalid_borders(is_valid: Mask) -> NDArray[np.intp]:
    """Return the grid's flat indices without the false outer rows that a thin margin causes."""
    indices = np.arange(is_valid.size).reshape(is_valid.shape)
    for _ in range(4):
        while (
            min(indices.shape) > CORNER_COUNT_RANGE[0]
            and is_valid.flat[indices[0]].mean() < MIN_VALID_BORDER_FRACTION
        ):
            indices = indices[1:]
        indices = np.rot90(indices)
    return indices


def _orient_grid(
    grid_px: Floats, indices: NDArray[np.intp], gray: Floats, board: CalibrationTarget
) -> NDArray[np.intp]:
    """Reorder the (rows, columns) `indices` into the canonical orientation.

    It has the longer side of `board`, z pointing away from the camera, and a dark first square if
    the board's ends differ.
    """
    points_px = grid_px.reshape(-1, 2)
    if (indices.shape[1] < indices.shape[0]) != (board.columns < board.rows):
        indices = indices.T
    (ax, ay), (bx, by) = points_px[[indices[0, -1], indices[-1, 0]]] - points_px[indices[0, 0]]
    is_right_handed = ax * by > ay * bx
    if not is_right_handed:
        indices = indices[::-1]
    x, y = ((points_px[indices[:-1, :-1]] + points_px[indices[1:, 1:]]) / 2).astype(int).T
    intensities = gray[y.clip(0, len(gray) - 1), x.clip(0, gray.shape[1] - 1)]
    is_odd = np.indices(intensities.shape).sum(axis=0) % 2 == 1
    starts_dark = intensities[~is_odd].mean() < intensities[is_odd].mean()
    return indices if starts_dark else indices[::-1, ::-1]


def _detect_charuco(
    gray: Floats, resized: Image, scale: float, board: CalibrationTarget
) -> Iterator[BoardCorners]:
    """Yield the refined corners of the layout that explains most markers, if they give a pose."""
    marker_detector = cv2.aruco.ArucoDetector(board.build_charuco_board().getDictionary())
    markers_px, marker_ids, _ = marker_detector.detectMarkers(resized)
    if not len(markers_px):
        return
    candidates = []
    for layout in (board, replace(board, columns=board.rows, rows=board.columns)):
        for is_legacy in (False, True):  # OpenCV before 4.6 started even rows on the other color.
            pattern = layout.build_charuco_board()
            pattern.setLegacyPattern(is_legacy)
            detector = cv2.aruco.CharucoDetector(pattern)
            coarse_px, ids, *_ = detector.detectBoard(resized, None, None, markers_px, marker_ids)
            if ids is not None and len(ids) >= MIN_CHARUCO_CORNER_COUNT:
                points_px = _upscale_points(coarse_px, scale)
                candidates.append(BoardCorners(layout, ids.ravel().astype(np.intp), points_px))
    if not candidates:
        return
    coarse = max(candidates, key=lambda candidate: len(candidate.ids))
    distances_px = np.linalg.norm(coarse.points_px[:, None] - coarse.points_px, axis=2)
    radius_px = CHARUCO_PATCH_RADIUS * distances_px[distances_px > 0].min()
    points_px, asymmetry = refine_corners(gray, coarse.points_px, radius_px)
    is_valid = _find_symmetric_corners(asymmetry)
    corners = BoardCorners(coarse.board, coarse.ids[is_valid], points_px[is_valid])
    if len(corners.ids) >= MIN_CHARUCO_CORNER_COUNT:
        min_variance_mm2 = np.linalg.eigvalsh(np.cov(corners.points_mm[:, :2].T))[0]
        if min_variance_mm2 > MIN_CHARUCO_VARIANCE * board.square_mm**2:
            yield corners


def _find_symmetric_corners(asymmetry: Floats) -> Mask:
    """Return which corners are undisturbed by a highlight, dirt or the laser line."""
    return asymmetry < np.clip(MAX_ASYMMETRY_RATIO * np.median(asymmetry), *ASYMMETRY_LIMIT_RANGE)


def _upscale_points(points_px: Image, scale: float) -> Floats:
    """Map points in an image resized by `scale` to (N, 2) full-resolution coordinates."""
    return np.asarray((points_px.reshape(-1, 2) + 0.5) / scale - 0.5, float)


def _stretch_contrast(gray: Image) -> Image:
    """Map the 0.5th to 99.5th percentile of `gray` to the range of uint8."""
    low, high = np.percentile(gray[::4, ::4], (0.5, 99.5))
    stretched = (gray - low) * (255 / max(high - low, 1e-9))
    return np.asarray(stretched.clip(0, 255), np.uint8)
