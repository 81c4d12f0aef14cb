"""Validation of frames and regions of interest, and conversion to 8-bit RGB or gray."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Size
from weldsight.errors import WeldsightError

MIN_SIDE_PX = 16
MAX_SIDE_PX = 16_384
_SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)

Roi = tuple[int, int, int, int]  # x0, y0, x1, y1; x1 and y1 are exclusive.


def validate_frame(frame: Image) -> None:
    """Raise WeldsightError unless `frame` is a numeric image within the size limits.

    Valid shapes are (H, W) and (H, W, C) with 1, 3 or 4 channels.
    """
    if not isinstance(frame, np.ndarray) or frame.dtype.kind not in "uif":
        actual = frame.dtype if isinstance(frame, np.ndarray) else type(frame).__name__
        raise WeldsightError(f"expected a numpy array of numbers as the frame, got {actual}.")
    if frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,), (4,)):
        raise WeldsightError(f"expected a frame of shape (H, W) or (H, W, 3), got {frame.shape}.")
    height, width = frame.shape[:2]
    if min(width, height) < MIN_SIDE_PX or max(width, height) > MAX_SIDE_PX:
        raise WeldsightError(
            f"the frame is {width} x {height} px, but each side must be "
            f"from {MIN_SIDE_PX} to {MAX_SIDE_PX} px."
        )


def parse_roi(roi: Sequence[int]) -> Roi:
    """Return `roi` as four integers. Raise WeldsightError if a side is below `MIN_SIDE_PX`."""
    try:
        x0, y0, x1, y1 = map(operator.index, roi)
    except TypeError, ValueError:
        raise WeldsightError(f"roi must be four whole numbers x0,y0,x1,y1, got {roi!r}.") from None
    if min(x1 - x0, y1 - y0) < MIN_SIDE_PX:
        raise WeldsightError(
            f"roi {x0},{y0},{x1},{y1} is empty or under {MIN_SIDE_PX} px a side. "
            "Give its corners as left,top,right,bottom, not a width and height."
        )
    return x0, y0, x1, y1


def validate_roi_bounds(roi: Roi, size_px: Size) -> None:
    """Raise WeldsightError unless `roi` lies inside a frame of `size_px`."""
    x0, y0, x1, y1 = roi
    width, height = size_px
    if x0 < 0 or y0 < 0 or x1 > width or y1 > height:
        raise WeldsightError(
            f"roi {x0},{y0},{x1},{y1} extends outside the {width} x {height} px frame. "
            f"Give a region within 0,0,{width},{height}."
        )


def convert_to_finite_float32(frame: Image) -> Floats:
    """Return a float32 copy of `frame`. Raise WeldsightError if it contains NaN or infinity."""
    intensities = frame.astype(np.float32)
    if not np.isfinite(intensities).all():
        raise WeldsightError(
            "the frame contains NaN or infinity. Replace them with its minimum intensity."
        )
    return intensities


@dataclass
class BitDepthConverter:
    """Converts the frames of one camera to 8-bit RGB at a consistent scale.

    A uint16 array does not say whether it holds 10 or 12 bits. The converter assumes the smallest
    common bit depth that fits every pixel so far, so a dark frame stays dark.
    """

    max_intensity: float = 0.0

    def convert_frame(self, frame: Image) -> Image:
        """Validate `frame`, and return it as (H, W, 3) uint8."""
        validate_frame(frame)
        return self.convert_image(frame)

    def convert_image(self, image: Image) -> Image:
        """Return `image` as (H, W, 3) uint8, without a check of its size."""
        image = np.atleast_3d(image)[..., :3]
        if image.dtype != np.uint8:
            intensities = image
            if image.dtype != np.uint16:
                intensities = convert_to_finite_float32(image)
                intensities -= min(float(intensities.min()), 0)
            self.max_intensity = max(self.max_intensity, float(intensities.max()))
            white_level = self._choose_white_level(is_float=image.dtype.kind == "f")
            image = np.atleast_3d(cv2.convertScaleAbs(intensities, alpha=255 / white_level))
        image = np.ascontiguousarray(image)
        return image if image.shape[2] == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)

    def _choose_white_level(self, *, is_float: bool) -> float:
        if is_float and self.max_intensity <= 1:
            return 1
        levels = (2**bit_count - 1 for bit_count in _SENSOR_BIT_DEPTHS)
        return next((level for level in levels if self.max_intensity <= level), self.max_intensity)


def convert_to_rgb8(image: Image) -> Image:
    """Return a single image of any size as (H, W, 3) uint8, scaled by its own bit depth."""
    return BitDepthConverter().convert_image(image)


def convert_to_gray8(frame: Image) -> Image:
    """Validate `frame`, and return it as contiguous (H, W) uint8."""
    validate_frame(frame)
    if frame.ndim == 2 and frame.dtype == np.uint8:
        return np.ascontiguousarray(frame)
    return cv2.cvtColor(convert_to_rgb8(frame), cv2.COLOR_RGB2GRAY)
