"""Subpixel refinement of chessboard corners by point symmetry.

The image around a corner is invariant to a rotation by 180 degrees, also under perspective.
"""

import cv2
import numpy as np

from weldsight.array_types import Floats

# All thresholds are empirical.
MIN_RADIUS_PX = 3
# The maximum patch radius is 1% of the image's longer side, clipped to this range. A larger patch
# gains little and is slow.
MAX_RADIUS_RANGE_PX = (16, 40)
BLUR_SIGMA_PX = 0.8
MAX_ITERATION_COUNT = 15
CONVERGENCE_STEP_PX = 3e-3
MIN_CONTRAST_RATIO = 0.1  # Of the median contrast. A uniform patch is symmetric too.


def refine_corners(gray: Floats, points_px: Floats, radius_px: float) -> tuple[Floats, Floats]:
    """Move each of (N, 2) points to the center of symmetry of the patch around it.

    Returns the (N, 2) centers and their (N,) asymmetry, from 0 (ideal) to 1 (not a corner).
    """
    max_radius_px = np.clip(max(gray.shape) / 100, *MAX_RADIUS_RANGE_PX)
    radius = int(np.clip(radius_px, MIN_RADIUS_PX, max_radius_px))
    blurred = cv2.GaussianBlur(gray, (0, 0), BLUR_SIGMA_PX)
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1) / (radius + 0.5)
    weights = np.sqrt(np.maximum(1 - x**2 - y**2, 0))
    patch_size = (2 * radius + 3,) * 2  # with a border for the gradients
    centers_px = points_px.astype(float)
    residual_norms, contrasts = np.zeros((2, len(points_px)))
    active = np.arange(len(points_px))  # the corners that have not converged
    for _ in range(MAX_ITERATION_COUNT):
        patches = np.array(
            [cv2.getRectSubPix(blurred, patch_size, point.tolist()) for point in centers_px[active]]
        )
        intensities, gradient_y, gradient_x = (
            array[:, 1:-1, 1:-1].reshape(len(active), -1)
            for array in (patches, *np.gradient(patches, axis=(1, 2)))
        )
        intensities = intensities - np.average(intensities, axis=1, weights=weights**2)[:, None]
        # Reversing a flattened patch rotates it by 180 degrees.
        even = (intensities + intensities[:, ::-1]) / 2
        odd = (intensities - even) * weights
        # An illumination gradient is fitted with the shift, as it would otherwise bias the shift.
        shift_terms = [(gradient - gradient[:, ::-1]) / 2 for gradient in (gradient_x, gradient_y)]
        terms = np.broadcast_arrays(*shift_terms, x * even, y * even, x, y)
        design = np.stack(terms, axis=1) * weights
        inverse = np.linalg.pinv(design @ design.mT, hermitian=True)
        solution = np.matvec(inverse, np.matvec(design, odd))
        # At least a quarter of the odd part counts as residual. Otherwise, the illumination terms
        # would explain the corner of an isolated square.
        residuals = (odd - np.vecmat(solution, design), odd / 4)
        residual_norms[active] = np.linalg.norm(residuals, axis=2).max(axis=0)
        contrasts[active] = np.linalg.norm(even * weights, axis=1)
        steps_px = solution[:, :2]
        centers_px[active] -= steps_px.clip(-radius / 2, radius / 2)
        active = active[np.abs(steps_px).max(axis=1) > CONVERGENCE_STEP_PX]
        if not len(active):
            break

    # Outside the image, a patch holds replicated border pixels instead of the board.
    max_center_px = np.array(gray.shape[::-1]) - 1 - radius / 2
    is_at_border = ((centers_px < radius / 2) | (centers_px > max_center_px)).any(axis=1)
    has_diverged = np.linalg.norm(centers_px - points_px, axis=1) > radius
    is_uniform = contrasts <= MIN_CONTRAST_RATIO * np.median(contrasts)
    asymmetry = residual_norms / np.maximum(contrasts, residual_norms + 1e-30)
    return centers_px, np.where(is_at_border | has_diverged | is_uniform, 1, asymmetry)
