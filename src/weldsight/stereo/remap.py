"""Remapping of one camera's raw frames to its rectified view."""

from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image, Mask, Size
from weldsight.geometry.camera import Camera

Window = tuple[int, int, int, int]  # x0, y0, x1, y1 in a rectified view; x1 and y1 are exclusive
_INVALID_COORDINATE_PX = -8.0  # Outside the frame, where cv2.remap returns 0.


class Remapper:
    """Rectifies frames, or windows of them, with cached lookup maps.

    Args:
        camera: The raw camera.
        rectified_from_camera: The (3, 3) rectifying rotation.
        matrix: The (3, 3) camera matrix of the rectified view.
        size_px: The width and height of the rectified view.
        max_ray_radius: The largest hypot(x, y) among the frame's rays with z = 1.
    """

    def __init__(
        self,
        camera: Camera,
        rectified_from_camera: Floats,
        matrix: Floats,
        size_px: Size,
        max_ray_radius: float,
    ) -> None:
        self.size_px = size_px
        self._camera = camera
        self._rotation = rectified_from_camera
        self._matrix = matrix
        self._max_ray_radius = max_ray_radius
        self._get_maps = cache(self._build_maps)

    def rectify_image(
        self, image: Image, window_px: Window | None = None, downscale: int = 1
    ) -> Image:
        """Return a window of the rectified view, or all of it if `window_px` is None.

        Output column i covers the `downscale` columns from x0 + i * downscale, and rows likewise.
        Pixels outside the raw frame are 0. A boolean image gives a boolean result.
        """
        if image.dtype == bool:
            return self.rectify_image(image * np.uint8(255), window_px, downscale) > 127
        map_x, map_y = self._crop_maps(window_px, downscale)
        downscaled = _downscale_image(image, downscale)
        return np.asarray(cv2.remap(downscaled, map_x, map_y, cv2.INTER_LINEAR))

    def compute_valid_mask(self, window_px: Window | None = None, downscale: int = 1) -> Mask:
        """Return which pixels of the `rectify_image` result lie inside the raw frame."""
        return self._crop_maps(window_px, downscale)[0] >= 0

    def rectify_patches(self, image: Image, origins_px: NDArray[np.intp], size: int) -> Image:
        """Return the (N, size, size) rectified patches with the (N, 2) top left `origins_px`."""
        map_x, map_y = (
            sliding_window_view(full_map, (size, size))[*origins_px.T[::-1]].reshape(-1, size)
            for full_map in self._get_maps(1, 0, 0)
        )
        return cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR).reshape(-1, size, size)

    def _crop_maps(self, window_px: Window | None, downscale: int) -> list[Floats]:
        """Return a window's x and y maps, padded where it extends beyond the view."""
        x0, y0, x1, y1 = map(int, (0, 0, *self.size_px) if window_px is None else window_px)
        maps = self._get_maps(downscale, x0 % downscale, y0 % downscale)
        shape = np.array([y1 - y0, x1 - x0]) // downscale
        start = np.array([y0, x0]) // downscale
        low, high = np.clip([start, start + shape], 0, maps[0].shape)
        crops = [full_map[low[0] : high[0], low[1] : high[1]] for full_map in maps]
        if crops[0].shape == tuple(shape):
            return crops
        leading = np.clip(low - start, 0, shape)
        padding = np.column_stack([leading, shape - leading - (high - low)])
        return [np.pad(crop, padding, constant_values=_INVALID_COORDINATE_PX) for crop in crops]

    def _build_maps(self, downscale: int, x0: int, y0: int) -> list[Floats]:
        """Return the x and y in the downscaled raw frame of each downscaled rectified pixel."""
        camera, shifted_matrix = self._camera, self._matrix.copy()
        raw_matrix, distortion = camera.intrinsics
        shifted_matrix[:2, 2] -= (x0, y0)
        offset = (1 - downscale) / 2
        scaling = np.array([[1, 0, offset], [0, 1, offset], [0, 0, downscale]]) / downscale
        view_matrix = scaling @ shifted_matrix
        size = (self.size_px[0] // downscale, self.size_px[1] // downscale)
        x, y = cv2.initUndistortRectifyMap(
            scaling @ raw_matrix, distortion, self._rotation, view_matrix, size, cv2.CV_32FC1
        )
        max_x, max_y = camera.width_px // downscale - 1, camera.height_px // downscale - 1
        is_outside = (x < -0.5) | (y < -0.5) | (x > max_x + 0.5) | (y > max_y + 0.5)
        if any(distortion):  # Far outside the frame, the distortion polynomial maps back into it.
            ray_x, ray_y = cv2.initUndistortRectifyMap(
                np.eye(3), np.zeros(4), self._rotation, view_matrix, size, cv2.CV_32FC1
            )
            is_outside |= cv2.magnitude(ray_x, ray_y) > 1.01 * self._max_ray_radius
        return [
            np.where(is_outside, np.float32(_INVALID_COORDINATE_PX), np.clip(values, 0, max_value))
            for values, max_value in ((x, max_x), (y, max_y))
        ]


def _downscale_image(image: Image, factor: int) -> Image:
    """Return the means of complete blocks of `factor` x `factor` pixels."""
    if factor == 1:
        return image
    step = factor if factor % 2 else 2  # OpenCV halves twice much faster than it divides by four.
    height, width = image.shape[0] // step, image.shape[1] // step
    cropped = image[: height * step, : width * step]
    resized = cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA)
    return _downscale_image(resized, factor // step)
