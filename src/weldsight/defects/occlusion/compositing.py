"""Compositing of pixels from other frames into the occluded region of a frame."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.defects.masks import Window, upsample_window

# Dilation radius over the longer image side. It covers errors of the mask and the shadow of the
# torch; empirical.
_MARGIN_RATIO = 0.025

# Empirical parameters of the alignment check on the band-pass detail around the occlusion.
_MIN_CORRELATION = 0.5
_MIN_OVERLAP_PIXELS = 200
_FINE_BLUR_PX = 3
_COARSE_BLUR_PX = 11

# Illumination is smooth, so it is estimated at low resolution. The values are empirical.
_ILLUMINATION_GRID_CELLS = 12  # Per image side.
_ILLUMINATION_SAMPLE_COUNT = 160  # Along the longer side.
_ILLUMINATION_SIGMA_CELLS = 1.2


class SourceFrame(NamedTuple):
    """A frame that can supply pixels to a target frame."""

    rgb: Image
    invalid_mask: Mask  # Its own occlusion mask after `dilate_occlusion`.
    # warp(image, window, interpolation, border_mode) resamples an image that is aligned with this
    # frame into a window of the target frame. The last two arguments are OpenCV flags.
    warp: Callable[[Image, Window, int, int], Image]


def fill_occlusion(
    rgb: Image, occluded: Mask, sources: Iterable[SourceFrame]
) -> tuple[Image, Mask]:
    """Fill the `occluded` pixels of `rgb` from `sources`, preferring earlier sources.

    Returns a new image, and the subset of `occluded` that was filled.
    """
    composite, unfilled = rgb.copy(), dilate_occlusion(occluded)
    target = _TargetContext(rgb, unfilled)
    window = _find_bounding_window(unfilled)
    for source in sources:
        valid_mask = ~source.invalid_mask * np.uint8(255)
        covered = _warp_mask(source, valid_mask, window) & unfilled[window]
        if not covered.any() or not target.is_aligned(source, valid_mask):
            continue
        # Replicate the source past its border: a leftover sliver of torch resembles a crack.
        copied = _warp_mask(source, valid_mask, window, cv2.BORDER_REPLICATE) & unfilled[window]
        warped = source.warp(source.rgb, window, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        gains = target.compute_gains(source, valid_mask, window)
        matched = cv2.multiply(warped, gains, dtype=cv2.CV_8U)
        cv2.copyTo(matched, copied.view(np.uint8), composite[window])
        unfilled[window] &= ~covered
        if not unfilled.any():
            break
        window = _find_bounding_window(unfilled)
    return composite, occluded & ~unfilled


def dilate_occlusion(mask: Mask) -> Mask:
    """Return `mask` dilated by a safety margin that is proportional to the image size."""
    width_px = 2 * round(_MARGIN_RATIO * max(mask.shape)) + 1
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((width_px, width_px), np.uint8)) > 0)


class _TargetContext:
    """The unoccluded part of the target frame, against which each source is compared."""

    def __init__(self, rgb: Image, invalid_mask: Mask) -> None:
        ring = dilate_occlusion(dilate_occlusion(invalid_mask)) & ~invalid_mask
        self._ring_window = _find_bounding_window(ring, margin_px=_COARSE_BLUR_PX // 2)
        self._ring = ring[self._ring_window]
        self._detail = _extract_detail(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[self._ring_window])

        self._shape = height, width = invalid_mask.shape
        step = max(height, width) // _ILLUMINATION_SAMPLE_COUNT
        step = max(1, min(step, min(height, width) // _ILLUMINATION_GRID_CELLS))
        self._sample_window = np.s_[step // 2 : height : step, step // 2 : width : step]
        self._sampled_rgb = rgb[self._sample_window].copy()
        self._sampled_valid = ~invalid_mask[self._sample_window]

    def is_aligned(self, source: SourceFrame, valid_mask: Image) -> bool:
        """Return whether the warped source correlates with the ring around the occlusion.

        This rejects a different workpiece, and one that is too far from planar for the warp.
        """
        overlap = _warp_mask(source, valid_mask, self._ring_window) & self._ring
        if np.count_nonzero(overlap) < _MIN_OVERLAP_PIXELS:
            return False
        gray = cv2.cvtColor(source.rgb, cv2.COLOR_RGB2GRAY)
        warped = source.warp(gray, self._ring_window, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
        target_detail = (self._detail * overlap).ravel()
        source_detail = (_extract_detail(warped) * overlap).ravel()
        norm = np.sqrt((target_detail @ target_detail) * (source_detail @ source_detail))
        return bool(target_detail @ source_detail > _MIN_CORRELATION * norm)

    def compute_gains(self, source: SourceFrame, valid_mask: Image, window: Window) -> Floats:
        """Return (h, w, 3) gains in `window` that match the source's illumination to the target."""
        overlap = _warp_mask(source, valid_mask, self._sample_window) & self._sampled_valid
        warped = source.warp(
            source.rgb, self._sample_window, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE
        )
        target_illumination = _estimate_illumination(self._sampled_rgb, overlap)
        source_illumination = _estimate_illumination(warped, overlap)
        return upsample_window(target_illumination / source_illumination, self._shape, window)


def _find_bounding_window(mask: Mask, margin_px: int = 0) -> Window:
    """Return the bounding window of `mask`. It is never empty, which OpenCV would reject."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    rows, columns = (
        slice(max(start - margin_px, 0), min(start + max(count, 1) + margin_px, limit), 1)
        for start, count, limit in zip((y, x), (height, width), mask.shape, strict=True)
    )
    return rows, columns


def _warp_mask(
    source: SourceFrame, valid_mask: Image, window: Window, border_mode: int = cv2.BORDER_CONSTANT
) -> Mask:
    """Return the pixels of `window` that interpolate only values of 255 in `valid_mask`."""
    return np.asarray(source.warp(valid_mask, window, cv2.INTER_LINEAR, border_mode) == 255)


def _extract_detail(gray: Image) -> Floats:
    """Return the band-pass detail of `gray`, as the difference of two box filters."""
    fine = cv2.blur(gray, (_FINE_BLUR_PX, _FINE_BLUR_PX))
    coarse = cv2.blur(gray, (_COARSE_BLUR_PX, _COARSE_BLUR_PX))
    return np.asarray(cv2.subtract(fine, coarse, dtype=cv2.CV_32F))


def _estimate_illumination(rgb: Image, mask: Mask) -> Floats:
    """Return the masked image as a coarse, blurred and strictly positive grid."""
    masked = cv2.copyTo(rgb, mask.view(np.uint8))
    grid_size = (_ILLUMINATION_GRID_CELLS, _ILLUMINATION_GRID_CELLS)
    grid = cv2.resize(masked, grid_size, interpolation=cv2.INTER_AREA).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(grid, (0, 0), _ILLUMINATION_SIGMA_CELLS) + 0.1)
