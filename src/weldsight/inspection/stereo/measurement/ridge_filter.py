"""An oriented ridge filter on a straightened band of an image."""

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image
from weldsight.imaging.interpolation import sample_bilinear
from weldsight.jit import jit_compile
from weldsight.numerics.polyline import compute_normals

ROW_STRIDE_PX = 2  # Along the guide curve, between rows of the response.
SLOPE_COUNT = 7  # From -3 to 3 columns per row.
# Tuned values are empirical.
_AVERAGING_RADIUS_PX = 2  # Along each slope.
_INTENSITY_OFFSET = 60  # Gray levels. It keeps noise in dark regions from scoring as contrast.
_FINE_RIDGE_WEIGHT = 2.5  # Of the response to a hairline, relative to the black top-hat.
_BACKGROUND_WINDOW = (31, 11)  # Columns and rows.
_NOISE_STRENGTH = 0.006  # The ridge strength of sensor noise.


class RidgeResponse:
    """The response to dark lines in a band around a guide curve.

    Rows run along the guide, and columns across it.

    Attributes:
        offsets_px: (W,) distance of each column from the guide.
        intensity: (H, W) smoothed intensity, inverted for a bright line.
        strength: (SLOPE_COUNT, H, W) relative darkness of a line with each slope.
        saliency: `strength` over its local background at the same slope. It suppresses ripples
            and grinding marks, which have parallel neighbors.
    """

    def __init__(
        self,
        gray: Image,
        guide_px: Floats,
        half_width_px: float,
        max_line_width_px: float,
        is_bright: bool,
    ) -> None:
        """Filter the band within `half_width_px` of `guide_px`, (K, 2) points 1 px apart."""
        centers_px = guide_px.astype(np.float32)
        normals = compute_normals(guide_px).astype(np.float32)
        radius = round(half_width_px)
        self.offsets_px = np.arange(-radius, radius + 1, dtype=np.float32)
        self._x_px, self._y_px = (
            centers_px[:, axis, None] + normals[:, axis, None] * self.offsets_px for axis in (0, 1)
        )
        band = sample_bilinear(gray, self._x_px, self._y_px)
        intensity = cv2.GaussianBlur((~band if is_bright else band).astype(np.float32), (3, 3), 0.7)
        self.intensity: Floats = np.asarray(intensity[::ROW_STRIDE_PX], np.float32)

        kernel = np.ones((1, int(max_line_width_px) | 1), np.uint8)
        closed = cv2.morphologyEx(intensity, cv2.MORPH_CLOSE, kernel)
        top_hat = closed - intensity
        # A step edge also has a fine response, but no top-hat response.
        fine = np.minimum(np.maximum(cv2.blur(intensity, (7, 1)) - intensity, 0), top_hat)
        darkness = (top_hat + _FINE_RIDGE_WEIGHT * fine) / (closed + _INTENSITY_OFFSET)
        self.strength = _average_along_slopes(darkness)

        # Averaging square roots reduces the line's own effect on the background.
        background = np.sqrt(self.strength)
        for plane in background:
            cv2.blur(plane, _BACKGROUND_WINDOW, plane)
        background *= background
        background += _NOISE_STRENGTH
        self.saliency: Floats = np.divide(self.strength, background, out=background)

    def get_points_px(self, curve: NDArray[np.int64]) -> Floats:
        """Return the (K, 2) image coordinates of (K, 3) indices into the response."""
        indices = ROW_STRIDE_PX * curve[:, 1], curve[:, 2]
        return np.column_stack([self._x_px[indices], self._y_px[indices]]).astype(float)


@jit_compile
def _average_along_slopes(darkness: Floats) -> Floats:
    """Return the means of `darkness` along each slope, at every `ROW_STRIDE_PX`-th row."""
    height, width = darkness.shape
    row_count, padding = (height + 1) // ROW_STRIDE_PX, 2 * _AVERAGING_RADIUS_PX
    # Sampled at whole columns and at half columns.
    phases = np.zeros((2, height, width + 2 * padding), np.float32)
    for y in range(height):
        for x in range(width - 1):
            phases[0, y, padding + x] = darkness[y, x]
            phases[1, y, padding + x] = (darkness[y, x] + darkness[y, x + 1]) / 2
    means = np.zeros((SLOPE_COUNT, row_count, width), np.float32)
    weight = np.float32(1 / (2 * _AVERAGING_RADIUS_PX + 1))
    for slope in range(SLOPE_COUNT):
        for row in range(row_count):
            output = means[slope, row]
            for step in range(-_AVERAGING_RADIUS_PX, _AVERAGING_RADIUS_PX + 1):
                half_columns = step * (slope - SLOPE_COUNT // 2)
                y = min(max(ROW_STRIDE_PX * row + step, 0), height - 1)
                source = phases[half_columns % 2, y, padding + half_columns // 2 :]
                for x in range(width):
                    output[x] += weight * source[x]
    return means
