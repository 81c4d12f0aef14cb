"""Dense disparity of a rectified stereo pair.

The stages are census features, cost aggregation, a weighted median, subpixel refinement and a
confidence filter.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image, Mask
from weldsight.errors import WeldsightError
from weldsight.imaging.conversion import validate_frame
from weldsight.stereo.matching.aggregation import find_best_matches, round_up_to_lanes
from weldsight.stereo.matching.census import CensusFeatures, compute_features, normalize_exposure
from weldsight.stereo.matching.confidence import MatchEvidence, mask_unreliable_disparities
from weldsight.stereo.matching.padded_buffer import PaddedLayout
from weldsight.stereo.matching.simd import LANE_COUNT
from weldsight.stereo.matching.subpixel import refine_disparity
from weldsight.stereo.matching.weighted_median import apply_weighted_median
from weldsight.stereo.matching.weights import load_matcher_weights

MAX_DISPARITY_RANGE_PX = 1024
MAX_BAND_BYTES = 256 * 2**20  # A pair that needs more memory is matched in bands of rows.
OVERHEAD_BYTES_PER_PIXEL = 64  # In addition to one byte for each disparity.
BAND_OVERLAP_PX = 24  # Rows above and below a band that are matched and discarded; empirical.
MIN_THREADED_PIXEL_COUNT = 50_000  # Below it, a second thread costs more than it saves; empirical.


def match_stereo(
    left: Image,
    right: Image,
    max_disparity: int = 128,
    *,
    min_disparity: int = 0,
    left_hidden: Mask | None = None,
    right_hidden: Mask | None = None,
) -> NDArray[np.float32]:
    """Compute the dense disparity of a rectified pair.

    Args:
        left: The left image, gray or RGB, of any bit depth.
        right: The right image, of the same size.
        max_disparity: The largest disparity to search, in pixels.
        min_disparity: The smallest one; it may be negative.
        left_hidden: An (H, W) mask of the occluded left pixels, or None.
        right_hidden: The same for the right image.

    Returns:
        The (H, W) left column minus the right column, in pixels. It is NaN where either image is
        occluded or saturated, where only one camera sees the surface, and at unreliable matches.
    """
    _validate_pair(left, right)
    height, width = left.shape[:2]
    low, high = _clip_disparity_range(min_disparity, max_disparity, width)
    masks = (
        _validate_mask(left_hidden, "left_hidden", (height, width)),
        _validate_mask(right_hidden, "right_hidden", (height, width)),
    )
    disparity_px = np.empty((height, width), np.float32)
    row_bytes = width * (round_up_to_lanes(high - low) + OVERHEAD_BYTES_PER_PIXEL)
    is_threaded = height * width >= MIN_THREADED_PIXEL_COUNT and (os.process_cpu_count() or 1) > 1
    with ThreadPoolExecutor(1) if is_threaded else nullcontext() as executor:
        images = PaddedLayout(height, width, executor).run_task_pair(
            lambda side: normalize_exposure((left, right)[side], masks[side])
        )
        for rows, inner_rows in _split_into_bands(height, row_bytes):
            band = [(gray[rows], invalid[rows]) for gray, invalid in images]
            layout = PaddedLayout(rows.stop - rows.start, width, executor)
            disparity_px[rows][inner_rows] = _match_band(layout, band, low, high)[inner_rows]
    return disparity_px


def estimate_disparity(
    layout: PaddedLayout,
    left: CensusFeatures,
    right: CensusFeatures,
    min_disparity: int,
    max_disparity: int,
) -> tuple[NDArray[np.float32], MatchEvidence]:
    """Return the (H, W) disparity before the confidence filter, and that filter's inputs."""
    matches = find_best_matches(layout, left, right, min_disparity, max_disparity)
    filtered = apply_weighted_median(layout, matches, left.guide)
    disparity_px, statistics = refine_disparity(
        layout, left, right, filtered, min_disparity, max_disparity
    )
    evidence = MatchEvidence(filtered, left.guide, left.contrast, *matches, *statistics)
    return layout.unpad_buffer(disparity_px), evidence


def _match_band(
    layout: PaddedLayout, images: list[tuple[Floats, Image]], min_disparity: int, max_disparity: int
) -> Floats:
    """Match the left and right results of `normalize_exposure`."""
    weights = load_matcher_weights()
    left, right = layout.run_task_pair(
        lambda side: compute_features(layout, *images[side], weights.filters)
    )
    disparity_px, evidence = estimate_disparity(layout, left, right, min_disparity, max_disparity)
    mask_unreliable_disparities(layout, disparity_px, evidence, weights.hidden, weights.output)
    return disparity_px


def _split_into_bands(height: int, row_bytes: int) -> list[tuple[slice, slice]]:
    """Return each band's rows in the image, and its rows without the overlap within the band."""
    max_rows = MAX_BAND_BYTES // row_bytes
    band_count = 1 if height <= max_rows else -(-height // (max_rows - 2 * BAND_OVERLAP_PX))
    bands = []
    for index in range(band_count):
        start, stop = height * index // band_count, height * (index + 1) // band_count
        top, bottom = max(start - BAND_OVERLAP_PX, 0), min(stop + BAND_OVERLAP_PX, height)
        bands.append((slice(top, bottom), slice(start - top, stop - top)))
    return bands


def _validate_pair(left: Image, right: Image) -> None:
    validate_frame(left)
    validate_frame(right)
    if left.shape[:2] != right.shape[:2]:
        raise WeldsightError(
            f"the left image is {left.shape[1]} x {left.shape[0]} px and the right one "
            f"{right.shape[1]} x {right.shape[0]}. Rectify both to one size."
        )


def _clip_disparity_range(min_disparity: int, max_disparity: int, width: int) -> tuple[int, int]:
    """Validate the range, and clip it to the disparities at which the images overlap."""
    for name, value in (("min_disparity", min_disparity), ("max_disparity", max_disparity)):
        if not isinstance(value, int | np.integer):
            raise WeldsightError(f"{name} must be an integer number of pixels, got {value!r}.")
    if min_disparity >= max_disparity:
        raise WeldsightError(
            f"max_disparity must be above min_disparity ({min_disparity}), got {max_disparity}."
        )
    low, high = max(int(min_disparity), 1 - width), min(int(max_disparity), width - 1)
    if low >= high:
        raise WeldsightError(
            f"images {width} px wide do not overlap from min_disparity={min_disparity} to "
            f"max_disparity={max_disparity}. Give a range nearer to 0, or wider images."
        )
    # The smallest band has its two overlaps, and as many rows of its own as one of them.
    memory_limit_px = MAX_BAND_BYTES // (3 * BAND_OVERLAP_PX * width) - OVERHEAD_BYTES_PER_PIXEL
    max_range_px = min(MAX_DISPARITY_RANGE_PX, memory_limit_px // LANE_COUNT * LANE_COUNT)
    if high - low > max_range_px:
        raise WeldsightError(
            f"disparities from {min_disparity} to {max_disparity} span more than {max_range_px} "
            f"px, the maximum for images {width} px wide. Raise min_disparity, lower "
            "max_disparity, or downscale the images."
        )
    return low, high


def _validate_mask(mask: Mask | None, name: str, shape: tuple[int, int]) -> Mask | None:
    """Return `mask` as a boolean array. Raise WeldsightError unless it is None or has `shape`."""
    if mask is None:
        return None
    if np.shape(mask) != shape:
        raise WeldsightError(
            f"{name} has shape {np.shape(mask)}. Give one boolean for each pixel, in shape {shape}."
        )
    return np.asarray(mask, bool)
