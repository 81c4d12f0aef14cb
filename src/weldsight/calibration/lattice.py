"""Detection of a chessboard whose corners are partly occluded, as by a saturated laser line.

OpenCV's detectors need every corner. This one grows a lattice from single saddle points, and skips
missing ones.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.calibration.corner_refinement import refine_corners
from weldsight.calibration.target import CORNER_COUNT_RANGE

# All thresholds are empirical.
SADDLE_SIGMA_PX = 2.0  # Scale of the Hessian; suits squares of 12 px and more.
SADDLE_RADIUS_PX = 5  # Of the symmetry test and of non-maximum suppression.
MAX_SADDLE_COUNT = 1000
MIN_RESPONSE_RATIO = 0.02  # Of the strongest saddle's: a seventh of its contrast.
MAX_ASYMMETRY = 0.3  # As `refine_corners` scores it; the final refinement is stricter.
MAX_SEED_COUNT = 40
MATCH_TOLERANCE = 0.2  # Of the corner spacing.
SEED_NEIGHBOR_COUNT = 6  # The nearest saddles that are tried as a seed's neighbors.
MIN_SEED_AXIS_SINE = 0.5  # A seed's two axes must be over 30 degrees apart.
MAX_STEP = 3  # In corners: growth crosses up to two occluded rows.
MIN_BORDER_FRACTION = 0.5  # An outer row with fewer of its corners matched is background.
MIN_GRID_FIT_COUNT = 20  # Twice the terms of the cubic in `find_grid_inliers`.
MAX_GRID_RESIDUAL_RATIO = 6.0  # Of the median residual; 7 sigmas of Gaussian noise.
MIN_GRID_TOLERANCE_PX = 0.75  # Allows for a misprinted board.

type _Lattice = dict[tuple[int, int], int]  # The saddle's index for each (column, row).


@dataclass(frozen=True, eq=False)
class _Saddles:
    points_px: Floats  # (N, 2), the strongest first
    polarities: Floats  # (N, 2); those of adjacent corners have a negative dot product


def find_lattice(image: Image) -> Floats | None:
    """Return (rows, columns, 2) corner estimates, with occluded ones interpolated, or None."""
    saddles = _detect_saddles(image.astype(np.float32))
    largest: _Lattice = {}
    for index in range(min(len(saddles.points_px), MAX_SEED_COUNT)):
        if index not in largest.values() and (seed := _build_seed(saddles, index)):
            largest = max(largest, _grow_lattice(saddles, seed), key=len)
    if len(largest) < min(CORNER_COUNT_RANGE) ** 2:
        return None
    cells = _trim_sparse_borders(np.array(list(largest)))
    columns, rows = (np.arange(axis.min(), axis.max() + 1) for axis in cells.T)
    if len(columns) not in CORNER_COUNT_RANGE or len(rows) not in CORNER_COUNT_RANGE:
        return None
    grid = np.dstack(np.meshgrid(columns, rows))
    return _predict_corners(saddles, largest, grid.reshape(-1, 2)).reshape(grid.shape)


def find_grid_inliers(grid_px: Floats, is_candidate: Mask) -> Mask:
    """Return which of the (rows, columns, 2) corners lie on a smooth grid, as a flat mask.

    A laser line is as symmetric as a corner, so refinement pulls nearby corners to its center.
    The model is a homography, plus a cubic for the lens's distortion.
    """
    if is_candidate.sum() < MIN_GRID_FIT_COUNT:
        return is_candidate
    points_px = grid_px.reshape(-1, 2)
    cells = np.indices(grid_px.shape[:2], float).reshape(2, -1).T / grid_px.shape[:2] - 0.5
    homography = cv2.findHomography(cells[is_candidate], points_px[is_candidate], cv2.LMEDS)[0]
    if homography is None:
        return is_candidate
    residuals_px = points_px - cv2.perspectiveTransform(cells[None], homography)[0]
    terms = np.column_stack(
        [cells[:, 0] ** i * cells[:, 1] ** j for i in range(4) for j in range(4 - i)]
    )
    coefficients = np.zeros((terms.shape[1], 2))
    for _ in range(4):
        errors_px = np.linalg.norm(residuals_px - terms @ coefficients, axis=1)
        tolerance_px = MAX_GRID_RESIDUAL_RATIO * np.median(errors_px[is_candidate])
        is_inlier = is_candidate & (errors_px < max(tolerance_px, MIN_GRID_TOLERANCE_PX))
        coefficients = np.linalg.lstsq(terms[is_inlier], residuals_px[is_inlier])[0]
    # The four outermost corners are extrapolated, so each counts only if a neighbor deviates too.
    is_outlier = (is_candidate & ~is_inlier).reshape(grid_px.shape[:2])
    for quarter_turns in range(4):
        rotated = np.rot90(is_outlier, quarter_turns)  # a view
        rotated[0, 0] &= rotated[0, 1] | rotated[1, 0]
    return np.asarray(is_candidate & ~is_outlier.ravel())


def _detect_saddles(gray: Floats) -> _Saddles:
    """Return the local maxima of the negative Hessian determinant that are point-symmetric."""
    blurred = cv2.GaussianBlur(gray, (0, 0), SADDLE_SIGMA_PX)
    xx, xy, yy = (cv2.Sobel(blurred, cv2.CV_32F, 2 - order, order) for order in range(3))
    response = xy * xy - xx * yy
    window = np.ones((2 * SADDLE_RADIUS_PX + 1,) * 2, np.uint8)
    is_strong = response > max(MIN_RESPONSE_RATIO * response.max(), 0)
    y, x = np.nonzero(is_strong & (response == cv2.dilate(response, window)))
    strongest = np.argsort(-response[y, x])[:MAX_SADDLE_COUNT]
    y, x = y[strongest], x[strongest]
    if not len(x):
        return _Saddles(np.empty((0, 2)), np.empty((0, 2)))
    points_px, asymmetry = refine_corners(gray, np.column_stack([x, y]), SADDLE_RADIUS_PX)
    polarities = np.column_stack([xx[y, x] - yy[y, x], 2 * xy[y, x]])
    is_corner = asymmetry < MAX_ASYMMETRY
    return _Saddles(points_px[is_corner], polarities[is_corner])


def _build_seed(saddles: _Saddles, index: int) -> _Lattice | None:
    """Return the saddle and its four neighbors, if they lie symmetrically about it."""
    opposite = np.flatnonzero(saddles.polarities @ saddles.polarities[index] < 0)
    offsets_px = (saddles.points_px[opposite] - saddles.points_px[index]) @ (1, 1j)
    seed, axes = {(0, 0): index}, [(1, 0), (0, 1)]
    for neighbor in np.argsort(abs(offsets_px))[:SEED_NEIGHBOR_COUNT]:
        residuals_px = abs(offsets_px + offsets_px[neighbor])
        is_symmetric = residuals_px.min() < MATCH_TOLERANCE * abs(offsets_px[neighbor])
        if is_symmetric and opposite[neighbor] not in seed.values():
            column, row = axes.pop()
            seed[column, row] = int(opposite[neighbor])
            seed[-column, -row] = int(opposite[residuals_px.argmin()])
            if not axes:
                first, second = (
                    (saddles.points_px[seed[cell]] - saddles.points_px[index]) @ (1, 1j)
                    for cell in ((1, 0), (0, 1))
                )
                sine = abs(np.sin(np.angle(first / second)))
                return seed if sine > MIN_SEED_AXIS_SINE else None
    return None


def _grow_lattice(saddles: _Saddles, seed: _Lattice) -> _Lattice:
    """Match the nearest free cells; search farther only when none of those matches."""
    lattice, step = dict(seed), 1
    signs = np.sign(saddles.polarities @ saddles.polarities[seed[0, 0]])
    while step <= MAX_STEP:
        offsets = np.indices((2 * step + 1,) * 2).reshape(2, -1).T - step
        nearby = np.unique((np.array(list(lattice))[:, None] + offsets).reshape(-1, 2), axis=0)
        cells = np.array([cell for cell in nearby.tolist() if tuple(cell) not in lattice])
        predicted_px, *adjacent_px = (
            _predict_corners(saddles, lattice, cells + shift) @ (1, 1j)
            for shift in ((0, 0), (1, 0), (0, 1))
        )
        tolerances_px = MATCH_TOLERANCE * abs(adjacent_px - predicted_px).min(axis=0)
        distances_px = abs(predicted_px[:, None] - saddles.points_px @ (1, 1j))
        distances_px[:, list(lattice.values())] = np.inf
        nearest = distances_px.argmin(axis=1)
        is_matched = distances_px.min(axis=1) < tolerances_px
        is_matched &= signs[nearest] == 1 - 2 * (cells.sum(axis=1) % 2)
        for (column, row), index in zip(
            cells[is_matched].tolist(), nearest[is_matched], strict=True
        ):
            lattice[column, row] = int(index)
        step = 1 if is_matched.any() else step + 1
    return lattice


def _predict_corners(saddles: _Saddles, lattice: _Lattice, cells: Floats) -> Floats:
    """Apply the lattice's homography; the nearest corner's residual accounts for distortion."""
    known, known_px = np.array(list(lattice), float), saddles.points_px[list(lattice.values())]
    homography = cv2.findHomography(known, known_px)[0]
    if homography is None:
        return np.full(cells.shape, np.nan)
    fitted_px, predicted_px = (
        cv2.perspectiveTransform(points[None].astype(float), homography)[0]
        for points in (known, cells)
    )
    nearest = abs((cells @ (1, 1j))[:, None] - known @ (1, 1j)).argmin(axis=1)
    return np.asarray(predicted_px + (known_px - fitted_px)[nearest])


def _trim_sparse_borders(cells: Floats) -> Floats:
    """Remove the sparsest outer row or column until all four are well filled."""
    while True:
        low, high = cells.min(axis=0), cells.max(axis=0)
        borders = [
            (float(np.sum(on_border)) / (high - low + 1)[1 - axis], on_border)
            for axis in (0, 1)
            for on_border in (cells[:, axis] == low[axis], cells[:, axis] == high[axis])
        ]
        fraction, on_border = min(borders, key=lambda border: border[0])
        if fraction >= MIN_BORDER_FRACTION or on_border.all():
            return cells
        cells = cells[~on_border]
