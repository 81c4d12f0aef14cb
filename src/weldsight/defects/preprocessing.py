"""Optional preprocessing from section 2.1 of the detector paper: denoising and the weld region."""

import cv2
import numpy as np

from weldsight.array_types import Image, Mask

# Empirical parameters of the bilateral filter.
_FILTER_DIAMETER_PX = 5
_FILTER_SIGMA_INTENSITY = 25.0  # In gray levels.
_FILTER_SIGMA_PX = 2.0

# Empirical parameters of the weld region. Lengths are in pixels at the working size.
_WORKING_SIDE_PX = 256
_THRESHOLD_BLOCK_PX = 25  # Neighborhood of the adaptive threshold.
_MIN_CONTRAST = 8  # Gray levels from the local mean at which a pixel is high-contrast.
_DENSITY_WINDOW_PX = 15
_MIN_DENSITY = 0.25  # Fraction of high-contrast pixels in a window that shows a weld.
_MIN_WELD_LENGTH_PX = 64
_MARGIN_PX = 16


def denoise_image(rgb: Image) -> Image:
    """Apply an edge-preserving bilateral filter (Tomasi and Manduchi 1998) to 8-bit `rgb`."""
    return cv2.bilateralFilter(rgb, _FILTER_DIAMETER_PX, _FILTER_SIGMA_INTENSITY, _FILTER_SIGMA_PX)


def find_weld_region(rgb: Image) -> tuple[int, int, int, int]:
    """Return the box (x0, y0, x1, y1) around the textured area, or the whole image if none.

    Pixels outside the region are never inspected, so the region has a generous margin.
    """
    height_px, width_px = rgb.shape[:2]
    size_px = np.array([width_px, height_px])
    working_size_px = np.ceil(size_px * min(_WORKING_SIDE_PX / size_px.max(), 1)).astype(int)
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    gray = cv2.resize(gray, working_size_px.tolist(), interpolation=cv2.INTER_AREA)
    x, y, width, height = cv2.boundingRect(_find_textured_pixels(gray).view(np.uint8))
    if max(width, height) < _MIN_WELD_LENGTH_PX:
        return 0, 0, width_px, height_px
    corners = np.array([[x, y], [x + width, y + height]]) + np.array([[-1], [1]]) * _MARGIN_PX
    corners_px = (corners / working_size_px).clip(0, 1) * size_px
    x0, y0, x1, y1 = corners_px.round().astype(int).ravel().tolist()
    return x0, y0, x1, y1


def _find_textured_pixels(gray: Image) -> Mask:
    """Return where many nearby pixels are darker or brighter than their local mean."""
    dark, bright = (
        cv2.adaptiveThreshold(
            image,
            255,
            cv2.ADAPTIVE_THRESH_MEAN_C,
            cv2.THRESH_BINARY_INV,
            _THRESHOLD_BLOCK_PX,
            _MIN_CONTRAST,
        )
        for image in (gray, 255 - gray)
    )
    density = cv2.blur(cv2.max(dark, bright), (_DENSITY_WINDOW_PX, _DENSITY_WINDOW_PX))
    return np.asarray(density > 255 * _MIN_DENSITY)
