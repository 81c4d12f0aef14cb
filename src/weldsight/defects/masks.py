"""Conversion of the network's low-resolution logit maps to masks and polygons."""

import cv2
import numpy as np

from weldsight.array_types import Floats, Mask, Size

_WEAK_OCCLUSION_LOGIT = -3.0  # Lower hysteresis threshold; the upper one is 0. Empirical.
_MIN_OUTLINE_PROBABILITY = 0.05  # Below this, a pixel is never part of an outline; empirical.
_OUTLINE_PEAK_RATIO = 0.5  # An outline is the contour at half the maximum probability.

Window = tuple[slice, slice]  # Rows and columns; start, stop and step are all explicit.


def apply_hysteresis(occlusion_logits: Floats) -> Floats:
    """Return a copy in which weak cells that are connected to positive ones are positive too.

    On a large torch, the network is confident only along the edge.
    """
    if occlusion_logits.max() <= 0:
        return occlusion_logits.copy()
    is_weak = (occlusion_logits > _WEAK_OCCLUSION_LOGIT).view(np.uint8)
    _, components = cv2.connectedComponents(is_weak)
    is_connected = np.isin(components, components[occlusion_logits > 0]).view(np.uint8)
    # The erosion keeps the blurred transition around the torch out of the mask.
    is_interior = cv2.erode(is_connected, np.ones((3, 3), np.uint8)) > 0
    return np.where(is_interior, np.maximum(occlusion_logits, 1), occlusion_logits)


def compute_occlusion_mask(logits: Floats, size: Size) -> Mask:
    """Return where `logits` are positive after resizing to `size`."""
    if logits.max() <= 0:
        return np.zeros(size[::-1], bool)
    return np.asarray(cv2.resize(logits, size) > 0)


def threshold_outline(logits: Floats, min_probability: float = 0.0) -> Mask:
    """Return where the probability reaches both half its maximum and `min_probability`."""
    probability = 0.5 + 0.5 * np.tanh(logits / 2)  # A sigmoid that cannot overflow.
    return np.asarray(probability >= max(_OUTLINE_PEAK_RATIO * probability.max(), min_probability))


def upsample_window(coarse_map: Floats, shape: tuple[int, ...], window: Window) -> Floats:
    """Return `window` of `coarse_map` resized to `shape`, without resizing the whole map."""
    start, stop = np.transpose([(axis.start, axis.stop) for axis in window[::-1]])
    step = np.divide(coarse_map.shape[:2], shape)[::-1]
    map_from_window = np.column_stack([np.diag(step), (start + 0.5) * step - 0.5])
    upsampled = cv2.warpAffine(
        coarse_map,
        map_from_window,
        (stop - start).tolist(),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(upsampled, np.float32)


def trace_outline(box_px: Floats, logits: Floats, occluded: Mask) -> tuple[Floats, ...]:
    """Return a (K, 2) polygon in image pixels for each visible part of the defect in `box_px`."""
    start = np.floor(box_px[:2]).astype(int)
    stop = np.minimum(np.ceil(box_px[2:]).astype(int), occluded.shape[::-1])
    window = np.s_[start[1] : stop[1] : 1, start[0] : stop[0] : 1]
    window_logits = upsample_window(logits, occluded.shape, window)
    mask = threshold_outline(window_logits, _MIN_OUTLINE_PROBABILITY)
    mask &= ~occluded[window]
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return tuple(contour[:, 0] + start.astype(float) for contour in contours if len(contour) > 2)
