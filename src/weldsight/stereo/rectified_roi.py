"""A full-resolution region of both rectified views, for matching selected pixels."""

import cv2
import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.imaging.interpolation import sample_bilinear
from weldsight.stereo.rectification import SIDES, Side
from weldsight.stereo.stereo_pair import StereoPair

# The values are empirical.
SEARCH_RADIUS_PX = 10  # The largest deviation of a disparity from the coarse surface's.
TEXTURE_WINDOW_PX = 7  # Of the local mean and variance.
MIN_TEXTURE_VARIANCE = 1.0  # In gray levels squared; keeps noise from being amplified.
DISPARITY_SHIFTS_PX = np.arange(-SEARCH_RADIUS_PX, SEARCH_RADIUS_PX + 1, dtype=np.float32)


class RectifiedRoi:
    """The region around (N, 2) `rectified_px` in the left view, and its counterpart in the right.

    `disparity_px` holds the points' approximate disparities. The methods take local coordinates:
    points relative to `origin_px`, and disparities relative to `disparity_origin_px`.

    Attributes:
        gray: Each side's float32 crop.
        texture: The same with the local brightness and contrast normalized.
    """

    def __init__(
        self, pair: StereoPair, rectified_px: Floats, disparity_px: Floats, margin_px: float
    ) -> None:
        self.pair = pair
        self.origin_px = np.floor(rectified_px.min(0) - margin_px)
        x0, y0 = self.origin_px.astype(int)
        x1, y1 = (rectified_px.max(0) + margin_px).astype(int) + 2
        self.disparity_origin_px = int(disparity_px.max()) + SEARCH_RADIUS_PX
        min_disparity_px = int(disparity_px.min()) - SEARCH_RADIUS_PX
        windows = (x0, y0, x1, y1), (x0 - self.disparity_origin_px, y0, x1 - min_disparity_px, y1)
        remappers = pair.camera.remappers
        self.gray: dict[Side, Image] = {
            side: remappers[side].rectify_image(pair.gray[side], window).astype(np.float32)
            for side, window in zip(SIDES, windows, strict=True)
        }
        self.texture = {side: _extract_texture(gray) for side, gray in self.gray.items()}

    def compute_points_mm(self, points_px: Floats, disparity_px: Floats) -> Floats:
        """Convert (..., 2) local points and their disparities to the left camera's frame."""
        return self.pair.camera.compute_points_mm(
            points_px + self.origin_px, disparity_px + self.disparity_origin_px
        )

    def compute_correlation(self, points_px: Floats, disparity_px: Floats) -> Floats:
        """Return the (shifts, N) products of both textures at each of DISPARITY_SHIFTS_PX.

        At the correct disparity, their mean is about 1.
        """
        x, y = points_px.T.astype(np.float32)
        right_x = (x - disparity_px.astype(np.float32)) - DISPARITY_SHIFTS_PX[:, None]
        right_y = y[None].repeat(len(DISPARITY_SHIFTS_PX), 0)
        right = sample_bilinear(self.texture["right"], right_x, right_y)
        return np.asarray(right * sample_bilinear(self.texture["left"], x[None], y[None]))


def _extract_texture(gray: Image) -> Image:
    """Remove the local brightness and contrast, which glare and exposure change."""
    window = (TEXTURE_WINDOW_PX, TEXTURE_WINDOW_PX)
    band = cv2.GaussianBlur(gray, (3, 3), 0.7) - cv2.blur(gray, window)
    return np.asarray(band / np.sqrt(cv2.blur(band * band, window) + MIN_TEXTURE_VARIANCE))
