"""Inference on a large image in overlapping tiles, which bounds memory use."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise, product

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.defects.scales import SIZE_DIVISOR_PX

NetworkFunction = Callable[[Image], Sequence[Floats]]  # From an 8-bit RGB image to all outputs.

_TILE_SIDE_PX = 1280  # Including both margins; empirical.
_TILE_MARGIN_PX = 64  # Context around a tile's core, whose outputs are discarded; empirical.


def run_tiled(network: NetworkFunction, rgb: Image) -> Sequence[Floats]:
    """Return the outputs of `network` for all of `rgb`, tiling the image if it is large.

    Each output is either a (C, h, w) map, or (N, 4 + C) rows that start with a box in pixels.
    """
    if rgb.size <= 3 * _TILE_SIDE_PX**2:
        return network(rgb)
    height, width = rgb.shape[:2]
    merged: dict[int, Floats] = {}
    for (top, y0, y1, bottom), (left, x0, x1, right) in product(
        _split_axis(height), _split_axis(width)
    ):
        outputs = network(np.ascontiguousarray(rgb[top:bottom, left:right]))
        for index, output in enumerate(outputs):
            if output.ndim == 2:
                rows = output + np.pad([left, top, left, top], (0, output.shape[1] - 4))
                centers_px = (rows[:, :2] + rows[:, 2:4]) / 2
                is_in_core = ((centers_px >= (x0, y0)) & (centers_px < (x1, y1))).all(1)
                merged[index] = np.vstack([merged.get(index, rows[:0]), rows[is_in_core]])
                continue
            stride = (right - left) // output.shape[2]
            if index not in merged:
                shape = (len(output), height // stride, width // stride)
                merged[index] = np.empty(shape, np.float32)
            core_rows = slice((y0 - top) // stride, (y1 - top) // stride)
            core_columns = slice((x0 - left) // stride, (x1 - left) // stride)
            core = output[:, core_rows, core_columns]
            merged[index][:, y0 // stride : y1 // stride, x0 // stride : x1 // stride] = core
    return list(merged.values())


def _split_axis(length_px: int) -> list[tuple[int, int, int, int]]:
    """Return (tile start, core start, core stop, tile stop) for each tile along one axis."""
    tile_count = math.ceil(length_px / (_TILE_SIDE_PX - 2 * _TILE_MARGIN_PX))
    boundaries_px = [
        SIZE_DIVISOR_PX * round(index * length_px / tile_count / SIZE_DIVISOR_PX)
        for index in range(tile_count + 1)
    ]
    return [
        (max(start - _TILE_MARGIN_PX, 0), start, stop, min(stop + _TILE_MARGIN_PX, length_px))
        for start, stop in pairwise(boundaries_px)
    ]
