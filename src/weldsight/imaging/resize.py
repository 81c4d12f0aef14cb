"""Area-averaging resize of a gray image.

At a non-integer ratio, `cv2.INTER_AREA` takes longer than the stripe network's whole inference.
"""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image, Size
from weldsight.jit import jit_compile

# Per target pixel: the first source index (target,), and the weights (taps, target) from there on.
FilterTaps = tuple[NDArray[np.uint32], Floats]


def resize_area(gray: Image, size: Size, transposed: bool = False) -> Floats:
    """Resize `gray`, or its transpose, to `size` (width, height) by area averaging, as float32."""
    width, height = size[::-1] if transposed else size
    resized = np.empty((height, width), np.float32)
    vertical_taps = _compute_taps(gray.shape[0], height)
    horizontal_taps = _compute_taps(gray.shape[1], width)
    _apply_taps(gray, vertical_taps, horizontal_taps, resized)
    return np.asarray(cv2.transpose(resized), np.float32) if transposed else resized


@lru_cache(maxsize=16)
def _compute_taps(source_length: int, target_length: int) -> FilterTaps:
    """Return the box filter that resizes one axis."""
    edges = np.arange(target_length + 1) * source_length / target_length
    tap_count = int((np.ceil(edges[1:]) - np.floor(edges[:-1])).max())
    first_indices = np.minimum(edges[:-1].astype(int), source_length - tap_count)
    indices = first_indices + np.arange(tap_count)[:, None]
    overlaps = np.minimum(indices + 1, edges[1:]) - np.maximum(indices, edges[:-1])
    weights = overlaps.clip(min=0) * target_length / source_length
    return first_indices.astype(np.uint32), weights.astype(np.float32)


@jit_compile
def _apply_taps(
    pixels: Image, vertical_taps: FilterTaps, horizontal_taps: FilterTaps, out: Floats
) -> None:
    """Filter both axes one output row at a time, so that the intermediate row stays in cache."""
    (first_rows, row_weights), (first_columns, column_weights) = vertical_taps, horizontal_taps
    row_mean = np.empty(pixels.shape[1], np.float32)
    for y in range(len(out)):
        weight, source_row = row_weights[0, y], pixels[first_rows[y]]
        for x in range(len(row_mean)):
            row_mean[x] = weight * np.float32(source_row[x])
        for tap in range(1, len(row_weights)):
            weight, source_row = row_weights[tap, y], pixels[first_rows[y] + tap]
            if weight > 0:
                for x in range(len(row_mean)):
                    row_mean[x] += weight * np.float32(source_row[x])
        out_row = out[y]
        out_row[:] = 0
        for tap in range(len(column_weights)):
            weights, shifted_mean = column_weights[tap], row_mean[tap:]
            for x in range(len(out_row)):
                out_row[x] += weights[x] * shifted_mean[first_columns[x]]
