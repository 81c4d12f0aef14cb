"""Subpixel disparity refinement by one Lucas-Kanade step.

Interpolating the costs biases disparities toward integers (pixel locking). Instead, the right image
is warped onto the left one by the smoothed disparity, and the remaining shift is solved for.
"""

import cv2
import numpy as np

from weldsight.jit import jit_compile
from weldsight.stereo.matching.census import CensusFeatures
from weldsight.stereo.matching.padded_buffer import Buffer, PaddedLayout
from weldsight.stereo.matching.simd import (
    LANE_COUNT,
    absolute,
    cast,
    load,
    load_scalar,
    maximum,
    minimum,
    store,
    store_scalar,
    where,
)
from weldsight.stereo.matching.winner_take_all import DISPARITY_SCALE

WINDOW_RADIUS_PX = 3  # Of the smoothing and of the least-squares window; empirical.
DAMPING = 0.2  # Reduces the shift in proportion to the squared residual; empirical.


def refine_disparity(
    layout: PaddedLayout,
    left: CensusFeatures,
    right: CensusFeatures,
    fixed_point_disparity: Buffer,
    min_disparity: int,
    max_disparity: int,
) -> tuple[Buffer, Buffer]:
    """Return the float32 disparity in pixels, and a (2, length) uint8 buffer of fit statistics.

    The disparity is NaN where it is out of range or either pixel is invalid. The statistics are
    the mean squared residual and the mean squared gradient in each window.
    """
    textures = layout.run_task_pair(
        lambda side: _extract_texture(layout, (left, right)[side].intensity)
    )
    disparity_px, scratch = layout.allocate_zeros(np.float32, 2)
    np.multiply(fixed_point_disparity, np.float32(1 / DISPARITY_SCALE), out=disparity_px)
    disparity_px += min_disparity
    layout.run_kernel(_smooth_disparity, 1, disparity_px, scratch)
    layout.run_kernel(_smooth_disparity, layout.stride, scratch, disparity_px)
    products = layout.allocate_zeros(np.float32, 3)
    statistics = layout.allocate_zeros(np.uint8, 2)
    valid = layout.allocate_zeros(np.uint8)
    dimensions = layout.start, layout.stride, layout.width
    images = (*textures, left.invalid, right.invalid)
    layout.run_kernel(_compute_products, dimensions, disparity_px, images, products, valid)
    layout.run_kernel(
        _solve_shifts,
        layout.stride,
        products,
        valid,
        min_disparity,
        max_disparity,
        disparity_px,
        *statistics,
    )
    return disparity_px, statistics


def _extract_texture(layout: PaddedLayout, intensity: Buffer) -> Buffer:
    """Band-pass and normalize, to remove glare, exposure and detail too fine to interpolate."""
    band: Buffer = cv2.GaussianBlur(intensity.reshape(-1, layout.stride), (3, 3), 0.7)
    band -= cv2.blur(band, (5, 5))
    return np.ravel(band / (cv2.blur(np.abs(band), (7, 7)) + np.float32(0.1)))


@jit_compile
def _smooth_disparity(start: int, stop: int, step: int, source: Buffer, output: Buffer) -> None:
    """Average along the axis with the index offset `step`, preserving slopes and edges.

    Two opposite neighbors count only if they are collinear with the center.
    """
    for index in range(start, stop, LANE_COUNT):
        center = load(source, index)
        total, count = cast(0, np.float32), cast(1, np.float32)
        for distance in range(1, WINDOW_RADIUS_PX + 1):
            before = load(source, index - distance * step) - center
            after = load(source, index + distance * step) - center
            is_collinear = (absolute(before + after) < 2) & (
                absolute(before - after) < 2 + distance
            )
            total += where(is_collinear, before + after, 0)
            count = where(is_collinear, count + 2, count)
        store(output, index, center + total / count)


@jit_compile
def _compute_products(
    start: int,
    stop: int,
    dimensions: tuple[int, int, int],
    disparity_px: Buffer,
    images: tuple[Buffer, Buffer, Buffer, Buffer],
    products: Buffer,
    valid: Buffer,
) -> None:
    """Warp the right image, and fill `valid` and the three planes of `products`.

    They are gradient * residual, gradient^2 and residual^2, each with a Cauchy weight.
    """
    first_index, stride, width = dimensions
    left, right, left_invalid, right_invalid = images
    taps, fractions = np.empty((4, LANE_COUNT), np.float32), np.empty(LANE_COUNT, np.float32)
    x = (start - first_index) % stride
    for index in range(start, stop, LANE_COUNT):
        for lane in range(LANE_COUNT):
            shift = -load_scalar(disparity_px, index + lane)
            integer_shift = int(np.floor(shift))
            is_inside = x < width and 0 <= x + integer_shift < width
            right_index = index + lane + (integer_shift if is_inside else 0)
            fraction = shift - np.float32(integer_shift)
            for tap in range(4):
                taps[tap, lane] = load_scalar(right, right_index + tap - 1)
            fractions[lane] = fraction
            # Both neighbors must be valid, unless one has a weight under 0.1.
            invalid = load_scalar(right_invalid, right_index + (fraction > 0.9)) | load_scalar(
                right_invalid, right_index + (fraction > 0.1)
            )
            store_scalar(
                valid,
                index + lane,
                is_inside and not invalid | load_scalar(left_invalid, index + lane),
            )
            x = x + 1 if x + 1 < stride else 0
        a, b = load(taps, 0), load(taps, LANE_COUNT)
        c, d = load(taps, 2 * LANE_COUNT), load(taps, 3 * LANE_COUNT)
        t = load(fractions, 0)
        # The coefficients of the cubic polynomial through the four taps.
        cubic, quadratic = (d - a) * (1 / 6) + (b - c) * 0.5, (a + c) * 0.5 - b
        linear = c - b - quadratic - cubic
        residual = ((cubic * t + quadratic) * t + linear) * t + b - load(left, index)
        gradient = (cubic * t * 3 + quadratic * 2) * t + linear
        # Average it with the left image's fourth-order central difference.
        near = load(left, index + 1) - load(left, index - 1)
        far = load(left, index + 2) - load(left, index - 2)
        gradient = (gradient + near * (2 / 3) - far * (1 / 12)) * 0.5
        weight = cast(load(valid, index), np.float32) / (residual * residual + 1)
        store(products, index, weight * gradient * residual)
        store(products, len(left) + index, weight * gradient * gradient)
        store(products, 2 * len(left) + index, weight * residual * residual)


@jit_compile
def _solve_shifts(
    start: int,
    stop: int,
    stride: int,
    products: Buffer,
    valid: Buffer,
    min_disparity: int,
    max_disparity: int,
    disparity_px: Buffer,
    residual_energy: Buffer,
    gradient_energy: Buffer,
) -> None:
    """Sum `products` over each window, and add the least-squares shift to `disparity_px`."""
    chunk_length, window = 8 * LANE_COUNT, 2 * WINDOW_RADIUS_PX + 1
    column_sums = np.empty((3, chunk_length + LANE_COUNT), np.float32)
    for chunk_start in range(start, stop, chunk_length):
        count = min(chunk_length, stop - chunk_start)
        for plane in range(3):
            for k in range(0, count + LANE_COUNT, LANE_COUNT):
                corner = (
                    plane * len(gradient_energy) + chunk_start + k - WINDOW_RADIUS_PX * (stride + 1)
                )
                total = cast(0, np.float32)
                for row in range(window):
                    total += load(products, corner + row * stride)
                store(column_sums, plane * (chunk_length + LANE_COUNT) + k, total)
        for k in range(0, count, LANE_COUNT):
            cross_sum = gradient_sum = residual_sum = cast(0, np.float32)
            for column in range(k, k + window):
                cross_sum += load(column_sums, column)
                gradient_sum += load(column_sums, chunk_length + LANE_COUNT + column)
                residual_sum += load(column_sums, 2 * (chunk_length + LANE_COUNT) + column)
            index = chunk_start + k
            shift = minimum(
                maximum(cross_sum / (gradient_sum + residual_sum * DAMPING + 1e-3), -1), 1
            )
            refined = load(disparity_px, index) + shift
            is_valid = (
                (load(valid, index) > 0)
                & (refined > min_disparity - 0.5)
                & (refined < max_disparity + 0.5)
            )
            store(
                disparity_px,
                index,
                where(is_valid, minimum(maximum(refined, min_disparity), max_disparity), np.nan),
            )
            store(residual_energy, index, cast(residual_sum * (255 / window**2), np.uint8))
            store(
                gradient_energy,
                index,
                cast(minimum(gradient_sum * (255 / window**2), 255), np.uint8),
            )
