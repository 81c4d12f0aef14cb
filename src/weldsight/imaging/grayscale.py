"""Conversion of a camera frame of any bit depth and layout to a single-channel image."""

from collections.abc import Iterator

import numpy as np

from weldsight.array_types import Image
from weldsight.imaging.conversion import (
    Roi,
    convert_to_finite_float32,
    validate_frame,
    validate_roi_bounds,
)
from weldsight.jit import jit_compile

# Weights of a pixel's maximum and minimum channel. The maximum responds to a laser of any color;
# the minimum preserves the white core of a laser that saturates its own channel.
BRIGHTNESS_WEIGHTS = (0.75, 0.25)
CHROMA_WEIGHTS = (1.0, -1.0)
# Peak chroma over peak brightness. Empirical; laser light is both bright and saturated.
MIN_CHROMA_RATIO = 0.7


def convert_to_gray(frame: Image, roi: Roi | None = None) -> Image:
    """Return the brightness of `frame` within `roi`.

    The result is a contiguous, read-only (H, W) array of uint8, uint16 or float32. It may share
    memory with a single-channel `frame`.
    """
    return next(generate_gray_images(frame, roi))


def generate_gray_images(frame: Image, roi: Roi | None = None) -> Iterator[Image]:
    """Yield the brightness within `roi`, then its chroma if it contains a saturated color.

    In ambient light, a defocused stripe differs from a lamp's reflection only in its color. Both
    images have the format that `convert_to_gray` returns.
    """
    validate_frame(frame)
    if roi is not None:
        validate_roi_bounds(roi, (frame.shape[1], frame.shape[0]))
        frame = frame[roi[1] : roi[3], roi[0] : roi[2]]
    if frame.dtype not in (np.uint8, np.uint16):
        frame = convert_to_finite_float32(frame)
    if frame.shape[2:] in ((), (1,)):
        yield _make_read_only(frame.reshape(frame.shape[:2]))
        return
    brightness = _mix_channels(frame, *BRIGHTNESS_WEIGHTS)
    yield brightness
    chroma = _mix_channels(frame, *CHROMA_WEIGHTS)
    if chroma.max() > MIN_CHROMA_RATIO * brightness.max():
        yield chroma


def _make_read_only(pixels: Image) -> Image:
    """Return a contiguous read-only view, so that Numba compiles for a single array type."""
    view = np.ascontiguousarray(pixels).view()
    view.flags.writeable = False
    return view


def _mix_channels(frame: Image, max_weight: float, min_weight: float) -> Image:
    """Return the weighted sum of each pixel's maximum and minimum RGB channel."""
    gray = np.empty(frame.shape[:2], frame.dtype)
    rgb = _make_read_only(frame[:, :, :3]).reshape(-1)
    _mix_flat_channels(rgb, np.float32(max_weight), np.float32(min_weight), gray.reshape(-1))
    return _make_read_only(gray)


@jit_compile
def _mix_flat_channels(
    rgb: Image, max_weight: np.float32, min_weight: np.float32, out: Image
) -> None:
    for index in range(len(out)):
        red, green, blue = rgb[3 * index], rgb[3 * index + 1], rgb[3 * index + 2]
        maximum, minimum = np.float32(max(red, green, blue)), np.float32(min(red, green, blue))
        out[index] = max_weight * maximum + min_weight * minimum
