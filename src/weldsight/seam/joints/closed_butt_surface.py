"""The surface beside a path: its intensity, its grain, and the edges at which it ends."""

import numpy as np

from weldsight.array_types import Floats, Mask
from weldsight.jit import jit_compile
from weldsight.numerics.statistics import compute_lower_median
from weldsight.seam.joints.closed_butt_evidence import (
    BAND_SCALE,
    BLOCK_COUNT,
    BLOCK_ROW_COUNT,
    FILTER_RADIUS,
    SIDE_BLOCK_COUNT,
    Band,
    filter_lines,
    get_slope,
)
from weldsight.seam.joints.closed_butt_paths import Path

# A larger relative change within two blocks is an edge. The simulated shading stays below it.
MAX_INTENSITY_CHANGE = 0.2
BLURRED_EDGE_FRACTION = 1 / 3  # Of the difference between two surfaces, where the first one ends.
SIDE_OFFSETS = np.array([7, 10, 13, 16, 19])  # Columns from the path.
LINE_RADIUS = 3  # Columns around the path that belong to the line.
GRAIN_OFFSET = 12  # Columns from the path. An oblique line stays inside it.


@jit_compile
def measure_intensities(band: Band, path: Path) -> tuple[Floats, Floats, Floats]:
    """Return three intensities for each block, in gray levels.

    They are the surface's in the rows nearest to and farthest from the stripe, and the excess of
    the line over its darker side.
    """
    inner, outer, excess = np.empty(BLOCK_COUNT), np.empty(BLOCK_COUNT), np.zeros(BLOCK_COUNT)
    last, samples = band.shape[1] - 1, np.empty(len(SIDE_OFFSETS))
    for block in range(BLOCK_COUNT):
        for end in range(2):
            pixels = band[block * BLOCK_ROW_COUNT + end * (BLOCK_ROW_COUNT - 1)]
            x = path[block, 1] + round(get_slope(path[block, 0]) * (end - 0.5) * BLOCK_ROW_COUNT)
            surface, peak = np.inf, 0.0
            for sign in (-1, 1):
                for index in range(len(samples)):
                    samples[index] = pixels[min(max(x + sign * SIDE_OFFSETS[index], 0), last)]
                surface = min(surface, compute_lower_median(samples))
            for column in range(max(x - LINE_RADIUS, 0), min(x + LINE_RADIUS, last) + 1):
                peak = max(peak, pixels[column])
            is_outer = (end == 1) == (block >= SIDE_BLOCK_COUNT)
            (outer if is_outer else inner)[block] = surface / BAND_SCALE
            excess[block] += (peak - surface) / BAND_SCALE / 2
    return inner, outer, excess


@jit_compile
def find_surface_blocks(inner: Floats, outer: Floats, shows_line: Mask) -> tuple[int, int]:
    """Return the start and stop of the blocks that lie on the surface under the stripe.

    `inner` and `outer` are results of `measure_intensities`. The range is empty if the stripe lies
    on an edge. A change that both sides share is the stripe's halo, and no edge. Black is outside
    the searched region.
    """
    above, below = SIDE_BLOCK_COUNT - 1, SIDE_BLOCK_COUNT
    darker, brighter = min(outer[above], outer[below]), max(outer[above], outer[below])
    tolerance = MAX_INTENSITY_CHANGE * (darker if darker > 0 else brighter)
    # If the line stops at the stripe, a smaller step may already be the plate's edge.
    max_step = tolerance if shows_line[above] and shows_line[below] else tolerance / 2
    if abs(inner[above] - inner[below]) > max_step:
        return below, below
    start, stop = 0, BLOCK_COUNT
    for step in range(SIDE_BLOCK_COUNT - 1, -1, -1):
        previous = max(step - 1, 0)
        change_above = outer[above - step] - inner[above - previous]
        change_below = outer[below + step] - inner[below + previous]
        difference = abs(change_above - change_below)
        if min(abs(change_above), difference) > tolerance or outer[above - step] == 0:
            start = below - step
        if min(abs(change_below), difference) > tolerance or outer[below + step] == 0:
            stop = below + step

    # A shadow can blur an edge over several blocks. The sides then differ where the line is absent.
    contrast = compute_lower_median(outer[:below]) - compute_lower_median(outer[below:])
    for step in range(SIDE_BLOCK_COUNT if abs(contrast) > tolerance else 0):
        if (outer[above - step] - outer[below + step]) / contrast > BLURRED_EDGE_FRACTION:
            if shows_line[below + step] and not shows_line[above - step]:
                return max(start, below - step), stop
            if shows_line[above - step] and not shows_line[below + step]:
                return start, min(stop, below + step)
    return start, stop


@jit_compile
def measure_grain(band: Band, path: Path) -> Floats:
    """Return each block's mean amplitude of lines that run parallel to the stripe."""
    grain, last = np.zeros(BLOCK_COUNT), band.shape[1] - BLOCK_ROW_COUNT
    means = np.empty(BLOCK_ROW_COUNT, np.float32)
    amplitudes = np.empty(BLOCK_ROW_COUNT - 2 * FILTER_RADIUS, np.float32)
    for block in range(BLOCK_COUNT):
        for offset in (-GRAIN_OFFSET - BLOCK_ROW_COUNT, GRAIN_OFFSET):
            first = min(max(path[block, 1] + offset, 0), last)
            for row in range(BLOCK_ROW_COUNT):
                total, pixels = 0, band[block * BLOCK_ROW_COUNT + row, first:]
                for x in range(BLOCK_ROW_COUNT):
                    total += pixels[x]
                means[row] = total / (BAND_SCALE * BLOCK_ROW_COUNT)
            filter_lines(means, amplitudes)
            for amplitude in amplitudes:
                grain[block] += amplitude / (2 * len(amplitudes))
    return grain
