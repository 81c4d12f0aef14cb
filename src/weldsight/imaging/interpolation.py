"""Bilinear interpolation of images. Coordinates outside an image take its border's value."""

import cv2
import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.jit import jit_compile

MAX_REMAP_WIDTH = 32_000  # cv2.remap requires maps smaller than 32,767 a side.


def sample_bilinear(image: Image, x_px: Floats, y_px: Floats) -> Image:
    """Return the values of `image` at the coordinates in the (H, W) arrays `x_px` and `y_px`."""
    if x_px.shape[1] > MAX_REMAP_WIDTH:
        halves = (np.array_split(coordinates, 2, axis=1) for coordinates in (x_px, y_px))
        return np.hstack([sample_bilinear(image, x, y) for x, y in zip(*halves, strict=True)])
    x_px, y_px = x_px.astype(np.float32, copy=False), y_px.astype(np.float32, copy=False)
    return np.asarray(cv2.remap(image, x_px, y_px, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))


@jit_compile
def interpolate_pixel(image: Image, x_px: float, y_px: float) -> float:
    """Return the value of an (H, W) image at one point. Compiled kernels can call it."""
    column = max(min(int(x_px), image.shape[1] - 2), 0)
    row = max(min(int(y_px), image.shape[0] - 2), 0)
    x, y = min(max(x_px - column, 0.0), 1.0), min(max(y_px - row, 0.0), 1.0)
    upper = image[row, column] * (1 - x) + image[row, column + 1] * x
    lower = image[row + 1, column] * (1 - x) + image[row + 1, column + 1] * x
    return float(upper * (1 - y) + lower * y)
