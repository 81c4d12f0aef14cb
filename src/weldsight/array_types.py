"""Array type aliases that all layers share, and index arithmetic for bands of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Image = NDArray[Any]  # (H, W) gray or (H, W, 3) RGB, of any bit depth.
Floats = NDArray[np.floating[Any]]
ComplexPoints = NDArray[np.complex128]  # Points of a plane, as x + 1j * y.
Mask = NDArray[np.bool_]
Size = tuple[int, int]  # (width, height) in pixels, in OpenCV's order.


def compute_band_indices(
    centers_px: Floats, half_widths_px: Floats, height: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """List the rows in [0, `height`) that lie within `half_widths_px` of each of (N,) centers.

    Returns the (M,) rows, and for each of them the index of its center.
    """
    first_rows = np.clip(np.ceil(centers_px - half_widths_px), 0, height).astype(int)
    stop_rows = np.clip(np.floor(centers_px + half_widths_px) + 1, first_rows, height).astype(int)
    row_counts = stop_rows - first_rows
    center_indices = np.repeat(np.arange(len(row_counts)), row_counts)
    offsets = first_rows - np.cumsum(row_counts) + row_counts
    return np.arange(len(center_indices)) + offsets[center_indices], center_indices
