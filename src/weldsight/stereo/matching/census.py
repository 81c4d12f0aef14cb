"""A learned census transform, which describes each pixel's neighborhood with 32 bits.

The differences from the center pixel are divided by their harmonic mean, which makes them invariant
to exposure. A redescending function then suppresses large ones: they belong to another object,
whose outline would bias this pixel's disparity. Each bit is the sign of a learned linear filter
over the results.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image, Mask
from weldsight.imaging.conversion import convert_to_finite_float32
from weldsight.jit import jit_compile
from weldsight.stereo.matching.padded_buffer import Buffer, PaddedLayout, build_ring_offsets
from weldsight.stereo.matching.simd import (
    LANE_COUNT,
    SimdVector,
    absolute,
    cast,
    load,
    load_scalar,
    maximum,
    minimum,
    store,
)

# The values are empirical, and the shipped weights are trained with them.
DESCRIPTOR_BIT_COUNT = 32
# Near taps read the image. Far taps read a blurred copy, which shows faint shading under noise.
NEAR_TAPS_PX = [(x, y) for y in range(-2, 3) for x in range(-2, 3) if 0 < x * x + y * y < 8]
FAR_TAPS_PX = build_ring_offsets(4)
NEAR_TAP_COUNT = len(NEAR_TAPS_PX)
TAP_COUNT = NEAR_TAP_COUNT + len(FAR_TAPS_PX)
MAX_TAP_RESPONSE = 63  # The magnitude of the redescending function's peak.
PEAK_RESPONSE_RATIO = 2  # The position of that peak, as a multiple of the harmonic mean.
MEAN_INTENSITY = 100  # Of every image after `normalize_exposure`.
NOISE_LEVEL = 0.5  # Added to each difference's magnitude in the harmonic mean.
GUIDE_GAIN = 14  # Applied to the intensity's square root, which preserves edges in shadows.
SATURATION_TOLERANCE = 0.005  # Below the maximum, as a fraction of the intensity range.
_SATURATION_KERNEL = np.ones((5, 5), np.uint8)  # A smaller highlight counts as texture.
_TAPS_PX = np.array(NEAR_TAPS_PX + FAR_TAPS_PX)


@dataclass(frozen=True, eq=False)
class CensusFeatures:
    """The per-pixel inputs of the matcher for one image, as padded buffers."""

    intensity: Buffer  # float32
    guide: Buffer  # uint8; the scaled square root of the intensity, for edge-aware weights
    invalid: Buffer  # uint8; 255 where occluded, saturated or outside the image
    descriptors: Buffer  # (4, length) uint8
    contrast: Buffer  # uint8; proportional to the harmonic mean of the differences


def normalize_exposure(image: Image, occlusion_mask: Mask | None) -> tuple[Floats, Image]:
    """Return the (H, W) float32 gray image with a mean of MEAN_INTENSITY, and its invalid mask.

    The mask is uint8, and 255 where a pixel is occluded or saturated.
    """
    is_unsigned = image.dtype.kind == "u"
    gray: Image = image.astype(np.float32) if is_unsigned else convert_to_finite_float32(image)
    # Converting in floating point keeps faint texture that rounding would remove.
    is_color = gray.shape[2:] in ((3,), (4,))
    gray = cv2.cvtColor(gray, cv2.COLOR_RGB2GRAY) if is_color else gray.reshape(gray.shape[:2])
    low, high, _, _ = cv2.minMaxLoc(gray)
    saturated = (gray >= high - SATURATION_TOLERANCE * (high - low)).view(np.uint8)
    invalid: Image = cv2.morphologyEx(saturated, cv2.MORPH_OPEN, _SATURATION_KERNEL)
    if occlusion_mask is not None:
        invalid |= occlusion_mask
    if low < 0:
        gray -= low
    if mean := cv2.mean(gray, 1 - invalid)[0]:
        gray *= MEAN_INTENSITY / mean
    return np.asarray(gray, np.float32), invalid * np.uint8(255)


def compute_features(
    layout: PaddedLayout, gray: Floats, invalid: Image, filters: NDArray[np.int16]
) -> CensusFeatures:
    """Compute the features of a `normalize_exposure` result with (bits, taps) `filters`."""
    intensity = layout.pad_image(gray)
    descriptors = layout.allocate_zeros(np.uint8, DESCRIPTOR_BIT_COUNT // 8)
    contrast = layout.allocate_zeros(np.uint8)
    blurred = layout.pad_image(cv2.blur(gray, (3, 3)))
    offsets = layout.flatten_offsets(_TAPS_PX)
    _compute_descriptors(
        layout.start, layout.stop, intensity, blurred, offsets, filters, descriptors, contrast
    )
    guide = layout.pad_image(cv2.convertScaleAbs(cv2.sqrt(gray), alpha=GUIDE_GAIN))
    return CensusFeatures(intensity, guide, layout.pad_image(invalid, 255), descriptors, contrast)


@jit_compile
def compute_guide_difference(guide: Buffer, index: int, other_index: int) -> SimdVector:
    """Return the absolute difference between two vectors of `guide`, as int16."""
    first, second = load(guide, index), load(guide, other_index)
    return cast(maximum(first, second) - minimum(first, second), np.int16)


@jit_compile
def _compute_descriptors(
    start: int,
    stop: int,
    intensity: Buffer,
    blurred: Buffer,
    offsets: Buffer,
    filters: Buffer,
    descriptors: Buffer,
    contrast: Buffer,
) -> None:
    """Fill `descriptors` and `contrast` for the pixels from `start` to `stop`."""
    differences = np.empty((TAP_COUNT, LANE_COUNT), np.float32)
    responses = np.empty((TAP_COUNT, LANE_COUNT), np.int16)
    for index in range(start, stop, LANE_COUNT):
        center, blurred_center = load(intensity, index), load(blurred, index)
        for tap in range(NEAR_TAP_COUNT):
            store(differences, tap * LANE_COUNT, load(intensity, index + offsets[tap]) - center)
        for tap in range(NEAR_TAP_COUNT, TAP_COUNT):
            store(
                differences, tap * LANE_COUNT, load(blurred, index + offsets[tap]) - blurred_center
            )
        reciprocal_sum = cast(0, np.float32)
        for tap in range(0, TAP_COUNT, 2):  # One division gives the sum of two reciprocals.
            first = absolute(load(differences, tap * LANE_COUNT)) + NOISE_LEVEL
            second = absolute(load(differences, (tap + 1) * LANE_COUNT)) + NOISE_LEVEL
            reciprocal_sum += (first + second) / (first * second)
        scale = PEAK_RESPONSE_RATIO * TAP_COUNT / reciprocal_sum
        store(contrast, index, cast(minimum(scale * 4, 255), np.uint8))
        for tap in range(TAP_COUNT):
            delta = load(differences, tap * LANE_COUNT)
            response = delta * (scale * (2 * MAX_TAP_RESPONSE)) / (delta * delta + scale * scale)
            store(responses, tap * LANE_COUNT, cast(response, np.int16))
        for plane in range(DESCRIPTOR_BIT_COUNT // 8):
            byte = cast(0, np.int16)
            for bit in range(8 * plane, 8 * plane + 8, 4):  # Four filters share each load.
                sum0 = sum1 = sum2 = sum3 = cast(0, np.int16)
                for tap in range(TAP_COUNT):
                    value = load(responses, tap * LANE_COUNT)
                    sum0 += value * load_scalar(filters, bit * TAP_COUNT + tap)
                    sum1 += value * load_scalar(filters, (bit + 1) * TAP_COUNT + tap)
                    sum2 += value * load_scalar(filters, (bit + 2) * TAP_COUNT + tap)
                    sum3 += value * load_scalar(filters, (bit + 3) * TAP_COUNT + tap)
                for filter_sum in (sum0, sum1, sum2, sum3):
                    byte = byte + byte - (filter_sum >> 15)  # Append the sign bit.
            store(descriptors, plane * len(intensity) + index, cast(byte, np.uint8))
