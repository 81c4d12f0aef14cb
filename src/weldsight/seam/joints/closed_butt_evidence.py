"""Local evidence of thin lines in the ambient light on both sides of the stripe.

The rows beside the stripe are divided into blocks. Each block is summed along several slopes and
filtered by a quadrature pair, whose amplitude has one peak on a dark line, a bright line, a pair of
both, or a step.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image
from weldsight.jit import jit_compile

# The kernels use 16-bit fixed point where they can, which doubles their speed.
Band = NDArray[np.int16]  # (2 * SIDE_ROW_COUNT, N) in steps of 1 / BAND_SCALE gray levels.
Evidence = NDArray[np.int16]  # (BLOCK_COUNT, SLOPE_COUNT, N) from 0 to MAX_EVIDENCE.

BAND_SCALE = 8  # A block's sum still fits in 16 bits.
MAX_EVIDENCE = 1000  # So does twice a path's sum.
BLOCK_ROW_COUNT = 16
SIDE_BLOCK_COUNT = 8  # On each side of the stripe.
BLOCK_COUNT = 2 * SIDE_BLOCK_COUNT
SIDE_ROW_COUNT = SIDE_BLOCK_COUNT * BLOCK_ROW_COUNT
SLOPE_STEP = 2 / BLOCK_ROW_COUNT  # Columns per row. It blurs a block's ends by at most 0.5 px.
MAX_SLOPE_INDEX = 6  # Slopes are -6 to 6 steps, which is 37 degrees.
SLOPE_COUNT = 2 * MAX_SLOPE_INDEX + 1
FILTER_RADIUS = 5
# Least-squares fits to the second derivative of a Gaussian with a sigma of 1.5 px, and to its
# Hilbert transform, from the center outward. A thin line has its contrast as amplitude.
EVEN_TAPS = np.array([0.694, 0.308, -0.223, -0.282, -0.122, -0.028], np.float32)
ODD_TAPS = np.array([0.0, 0.546, 0.409, 0.044, -0.085, -0.063], np.float32)
BORDER_COLUMN_COUNT = MAX_SLOPE_INDEX + FILTER_RADIUS  # These have no amplitude.
HALF_EVIDENCE_RATIO = 3.0  # Amplitude over noise that gives half of MAX_EVIDENCE.
MIN_NOISE = 0.1  # Gray levels. The amplitude of quantization noise.


def sample_sides(
    gray: Image,
    is_vertical: bool,
    first_column: int,
    rows_px: Floats,
    clearance: int,
    gray_level: float,
) -> Band:
    """Return the straightened rows on both sides of the (N,) `rows_px`, which lie in `gray`.

    Each side starts `clearance` rows from the curve. Columns outside `gray` repeat its border, and
    rows outside it are 0. `gray_level` is the intensity of one 8-bit gray level in `gray`.
    """
    pixels = gray if is_vertical else gray.T
    row_count = pixels.shape[1]
    stop_column = first_column + len(rows_px)
    first_row = int(rows_px.min()) - clearance - SIDE_ROW_COUNT
    stop_row = int(rows_px.max()) + clearance + SIDE_ROW_COUNT + 1
    crop = pixels[max(first_column, 0) : stop_column, max(first_row, 0) : stop_row]
    if not is_vertical:
        crop = cv2.transpose(crop.T)  # Several times faster than NumPy's copy.
    padding = max(-first_row, 0), max(stop_row - row_count, 0)
    crop = cv2.copyMakeBorder(crop, 0, 0, *padding, cv2.BORDER_CONSTANT, value=0)
    gain = np.float32(BAND_SCALE / gray_level)
    columns = _interpolate_rows(crop, min(first_column, 0), rows_px - first_row, clearance, gain)
    return np.asarray(cv2.transpose(columns), np.int16)


@jit_compile
def compute_amplitudes(band: Band) -> Floats:
    """Return the (BLOCK_COUNT, SLOPE_COUNT, N) line amplitudes at each block's central row."""
    width, pixels = band.shape[1], band.reshape(-1)
    count = width - 2 * MAX_SLOPE_INDEX
    amplitudes = np.empty((BLOCK_COUNT, SLOPE_COUNT, width), np.float32)
    sums, means = np.empty(count, np.int16), np.empty(count, np.float32)
    starts = np.empty(BLOCK_ROW_COUNT, np.uint32)
    for block in range(BLOCK_COUNT):
        for slope_index in range(SLOPE_COUNT):
            for row in range(BLOCK_ROW_COUNT):
                shift = round(get_slope(slope_index) * (row - (BLOCK_ROW_COUNT - 1) / 2))
                starts[row] = (block * BLOCK_ROW_COUNT + row) * width + MAX_SLOPE_INDEX + shift
            for x in range(count):
                sums[x] = 0
            for row in range(0, BLOCK_ROW_COUNT, 4):
                a, b, c, d = starts[row], starts[row + 1], starts[row + 2], starts[row + 3]
                for x in range(count):
                    sums[x] += pixels[a + x] + pixels[b + x] + pixels[c + x] + pixels[d + x]
            for x in range(count):
                means[x] = np.float32(sums[x]) * np.float32(1 / BAND_SCALE / BLOCK_ROW_COUNT)
            out = amplitudes[block, slope_index]
            for x in range(BORDER_COLUMN_COUNT):
                out[x] = out[width - 1 - x] = 0
            filter_lines(means, out[BORDER_COLUMN_COUNT:])
    return amplitudes


@jit_compile
def filter_lines(values: Floats, out: Floats) -> None:
    """Write the N - 2 * FILTER_RADIUS amplitudes of the (N,) `values` to `out`."""
    for x in range(len(values) - 2 * FILTER_RADIUS):
        even, odd = EVEN_TAPS[0] * values[x + FILTER_RADIUS], np.float32(0)
        for tap in range(1, FILTER_RADIUS + 1):
            left, right = values[x + (FILTER_RADIUS - tap)], values[x + (FILTER_RADIUS + tap)]
            even += EVEN_TAPS[tap] * (right + left)
            odd += ODD_TAPS[tap] * (right - left)
        out[x] = np.sqrt(even * even + odd * odd)


@jit_compile
def compute_evidence(amplitudes: Floats) -> Evidence:
    """Map `amplitudes` to evidence, relative to the noise of their own block and slope.

    Grain and brush marks therefore raise the noise of their direction. The evidence saturates, so a
    bright speck counts little more than one block of a faint line.
    """
    evidence = np.empty(amplitudes.shape, np.int16)
    count = amplitudes.shape[2]
    for block in range(BLOCK_COUNT):
        for slope_index in range(SLOPE_COUNT):
            values, out = amplitudes[block, slope_index], evidence[block, slope_index]
            total = clipped_total = np.float32(0)
            for x in range(count):
                total += values[x]
            limit = np.float32(2 * total / count)
            for x in range(count):
                clipped_total += values[x] if values[x] < limit else limit
            noise = max(clipped_total / count, MIN_NOISE)
            half_power = np.float32((HALF_EVIDENCE_RATIO * noise) ** 2)
            for x in range(count):
                power = values[x] * values[x]
                out[x] = np.int32(np.float32(MAX_EVIDENCE) * power / (power + half_power))
    return evidence


@jit_compile
def get_slope(slope_index: float) -> float:
    """Return the slope, in columns per row, at an index from 0 to SLOPE_COUNT - 1."""
    return (slope_index - MAX_SLOPE_INDEX) * SLOPE_STEP


@jit_compile
def _interpolate_rows(
    crop: Image, first_column: int, rows_px: Floats, clearance: int, gain: np.float32
) -> NDArray[np.int16]:
    """Return the transposed band, from a `crop` that is indexed by column and row.

    Rounding the rows instead would turn a gradient across the stripe into steps along it.
    """
    columns = np.empty((len(rows_px), 2 * SIDE_ROW_COUNT), np.int16)
    for x in range(len(rows_px)):
        column, row = min(max(first_column + x, 0), len(crop) - 1), int(rows_px[x])
        lower_weight = gain * np.float32(rows_px[x] - row)
        upper_weight = gain - lower_weight
        for side in range(2):
            source = crop[
                column, row + clearance if side else row - clearance - SIDE_ROW_COUNT + 1 :
            ]
            out = columns[x, side * SIDE_ROW_COUNT :]
            for y in range(SIDE_ROW_COUNT):
                value = upper_weight * np.float32(source[y]) + lower_weight * np.float32(
                    source[y + 1]
                )
                value = value if value > np.float32(0) else np.float32(0)
                limit = np.float32(255 * BAND_SCALE)
                out[y] = np.int32(value if value < limit else limit)
    return columns
