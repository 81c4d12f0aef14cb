"""Classical center line extraction.

Each method maps an (H, W) float32 frame to the (W,) row of the stripe, or NaN, in each column.
"""

import cv2
import numpy as np

# These values are not tuned, and are the same for all rigs.
_MIN_RELATIVE_RESPONSE = 0.2  # Of the 90th percentile over columns; below it, a column is NaN.
_WINDOW_RADIUS_FRACTION = 1 / 60  # Centroid window radius, relative to the frame height.
_STEGER_SIGMA_FRACTION = 1 / 200  # Gaussian scale, relative to the frame height.
_MAX_STEGER_OFFSET_PX = 0.75  # At 0.5, both neighbors could reject a ridge between two pixels.


def refine_centers(gray: np.ndarray, rows_px: np.ndarray) -> np.ndarray:
    """Return the centroid of the intensity above half maximum, in a window around `rows_px`."""
    radius_px = max(4, round(_WINDOW_RADIUS_FRACTION * len(gray)))
    center_rows = np.nan_to_num(rows_px).round().astype(int)
    offsets = np.arange(-radius_px, radius_px + 1)[:, None]
    window_rows = (center_rows + offsets).clip(0, len(gray) - 1)
    intensities = np.take_along_axis(gray, window_rows, axis=0)
    weights = (intensities - (intensities.min(0) + intensities.max(0)) / 2).clip(min=0)
    return np.where(np.isnan(rows_px), np.nan, _compute_centroids(window_rows, weights))


def find_column_peaks(gray: np.ndarray) -> np.ndarray:
    """Return the centroid around the maximum of each smoothed column."""
    smoothed = cv2.GaussianBlur(gray, (5, 5), 0)
    contrast = smoothed.max(0) - smoothed.mean(0)
    return refine_centers(gray, np.where(_is_strong_response(contrast), smoothed.argmax(0), np.nan))


def find_otsu_centroids(gray: np.ndarray) -> np.ndarray:
    """Return the centroid of each column's pixels above the Otsu threshold (Otsu 1979)."""
    normalized = cv2.normalize(gray, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    _, foreground = cv2.threshold(normalized, 0, 0, cv2.THRESH_TOZERO | cv2.THRESH_OTSU)
    return _compute_centroids(np.arange(len(gray), dtype=np.float32)[:, None], foreground)


def find_steger_points(gray: np.ndarray) -> np.ndarray:
    """Return the strongest ridge point of each column (Steger 1998), without linking."""
    smoothed = cv2.GaussianBlur(gray, (0, 0), max(1.5, _STEGER_SIGMA_FRACTION * len(gray)))
    dx, dy, dxx, dxy, dyy = (
        cv2.Sobel(smoothed, cv2.CV_32F, x_order, y_order, scale=2 ** (x_order + y_order) / 16)
        for x_order, y_order in ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
    )
    min_eigenvalue = (dxx + dyy) / 2 - cv2.magnitude((dxx - dyy) / 2, dxy)  # of the Hessian
    normal_x, normal_y = cv2.polarToCart(None, cv2.phase(dyy - dxx, -2 * dxy) / 2)
    offsets_px = -(dx * normal_x + dy * normal_y) / np.minimum(min_eigenvalue, -1e-6)
    strength = np.where(np.abs(offsets_px) <= _MAX_STEGER_OFFSET_PX, -min_eigenvalue, 0)
    rows, columns = strength.argmax(0), np.arange(gray.shape[1])
    rows_px = rows + offsets_px[rows, columns] * normal_y[rows, columns]
    return np.where(_is_strong_response(strength[rows, columns]), rows_px, np.nan)


def _is_strong_response(responses: np.ndarray) -> np.ndarray:
    return responses > _MIN_RELATIVE_RESPONSE * np.percentile(responses, 90)


def _compute_centroids(rows_px: np.ndarray, weights: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return (rows_px * weights).sum(0) / weights.sum(0)


CLASSICAL_METHODS = {
    "column peak": find_column_peaks,
    "Otsu": find_otsu_centroids,
    "Steger": find_steger_points,
}
