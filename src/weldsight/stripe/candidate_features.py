"""The verifier's input: how each of the network's candidates looks at full resolution."""

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.jit import jit_compile
from weldsight.numerics.runs import find_runs
from weldsight.stripe.band_sampling import flatten_region
from weldsight.stripe.candidates import CandidateCells, PathCandidates, link_candidates
from weldsight.stripe.smoothing import compute_running_quantile
from weldsight.stripe.speckle import SPECKLE_FLOOR
from weldsight.stripe.subpixel import (
    AMPLITUDE_FIELD,
    COARSE_ROW_FIELD,
    INTENSITIES_FIELD,
    ROW_FIELD,
    WIDTH_FIELD,
    build_cell_table,
    measure_segment,
)

# The shipped weights depend on every value in this module.
FEATURE_COUNT = 25
MIN_CHAIN_CELL_COUNT = 5  # A shorter chain has too few pixels, and keeps its probabilities.
MIN_CHAIN_LENGTH_PX = 13
MAX_LOGIT = 7.0
REFERENCE_EXPONENT = 4  # Of a candidate's probability, as its weight in the stripe's appearance.
MIN_AMPLITUDE_RATIO = 0.003  # Of the brightest candidate.

TEXTURE_OFFSET = 0.45  # In stripe widths. The flanks keep their speckle when the core saturates.

# The measurements of a cell. The first five are compared with those of the whole stripe.
_MEASUREMENT_COUNT = 8
_SPECKLE, _WIDTH, _AMPLITUDE, _JITTER, _TEXTURE, _BACKGROUND, _NOISE, _UNEVENNESS = range(8)


def compute_candidate_features(
    gray: Image, is_vertical: bool, candidates: PathCandidates, network_row_count: int
) -> tuple[CandidateCells, Floats]:
    """Return the N measurable candidates, and their (N, FEATURE_COUNT) features.

    The first feature is the network's logit.
    """
    row_count, column_count = gray.shape[::-1] if is_vertical else gray.shape
    width = len(candidates.counts)
    cell_size_px = column_count / width, row_count / network_row_count
    min_cell_count = max(MIN_CHAIN_CELL_COUNT, int(MIN_CHAIN_LENGTH_PX / cell_size_px[0]) + 2)
    cells = link_candidates(candidates, min_cell_count)
    if len(cells.columns) == 0:
        return cells, np.empty((0, FEATURE_COUNT), np.float32)
    chain_table = build_cell_table(
        cells.rows, cells.thicknesses, cells.probabilities, cells.probabilities, cell_size_px[1]
    )
    table = np.empty((len(chain_table), width), np.float32)
    measurements = np.empty((len(cells.columns), _MEASUREMENT_COUNT), np.float32)
    firsts, lasts = find_runs(np.ones(len(cells.columns), bool), np.diff(cells.chain_ids) != 0)
    for first, stop in zip(firsts.tolist(), (lasts + 1).tolist(), strict=True):
        start_cell = cells.columns.item(first)
        stop_cell = start_cell + stop - first
        table[:, start_cell:stop_cell] = chain_table[:, first:stop]
        segment = measure_segment(
            gray, is_vertical, table, start_cell, stop_cell, (0, column_count)
        )
        texture = _measure_texture(gray, is_vertical, segment.start, segment.table)
        _measure_cells(segment.table, segment.speckle, texture, measurements[first:stop])
    return cells, _build_features(cells, measurements, width, cell_size_px)


@jit_compile
def _measure_texture(gray: Image, is_vertical: bool, start: int, table: Floats) -> Floats:
    """Return the local magnitude of the pixels' second difference along a chain's direction."""
    pixels, column_stride, row_stride, _, row_count = flatten_region(gray, is_vertical)
    coarse_rows, count = table[COARSE_ROW_FIELD], table.shape[1]
    texture = np.zeros(count, np.float32)
    for x in range(count):
        before, after = max(x - 6, 0), min(x + 6, count - 1)
        slope = (coarse_rows[after] - coarse_rows[before]) / (after - before)
        lag = 1 if abs(slope) > 1 else 2
        center = min(max(x, lag), count - 1 - lag)
        for side in range(-1, 2):
            row = table[ROW_FIELD, center] + side * TEXTURE_OFFSET * table[WIDTH_FIELD, center]
            difference = 0.0
            for step in range(-1, 2):
                position = min(max(round(row) + step * lag * slope, 0.0), row_count - 1.001)
                index = (start + center + step * lag) * column_stride + int(position) * row_stride
                upper, lower = np.float32(pixels[index]), np.float32(pixels[index + row_stride])
                difference += (1 if step else -2) * (upper + position % 1 * (lower - upper))
            texture[x] += abs(difference) / 3
    return compute_running_quantile(texture, 3, 0.5)


@jit_compile
def _measure_cells(table: Floats, speckle: Floats, texture: Floats, measurements: Floats) -> None:
    """Write the (cells, measurements) of one chain, from its segment table."""
    count, amplitudes = len(speckle), table[AMPLITUDE_FIELD]
    upper, lower = table[INTENSITIES_FIELD], table[INTENSITIES_FIELD + 1]
    jitter, noise = np.empty(count, np.float32), np.empty(count, np.float32)
    for x in range(count):
        index = min(max(x, 2), count - 3)
        before, after = index - 2, index + 2
        jitter[x] = abs(amplitudes[before] - 2 * amplitudes[index] + amplitudes[after])
        noise[x] = abs(upper[before] - upper[index]) + abs(lower[after] - lower[index])
    jitter, noise = (
        compute_running_quantile(jitter, 4, 0.5),
        compute_running_quantile(noise, 4, 0.5),
    )
    local_amplitudes = compute_running_quantile(amplitudes, 2, 0.5)
    broad_amplitudes = compute_running_quantile(amplitudes, 8, 0.5)
    unevenness = np.empty(count, np.float32)
    for x in range(count):
        unevenness[x] = abs(local_amplitudes[x] - broad_amplitudes[x])
    unevenness = compute_running_quantile(unevenness, 8, 0.7)
    for cell in range(len(measurements)):
        x, values = (2 * cell + 1) * count // (2 * len(measurements)), measurements[cell]
        values[_SPECKLE], values[_WIDTH] = speckle[x], table[WIDTH_FIELD, x]
        values[_AMPLITUDE], values[_JITTER] = local_amplitudes[x], jitter[x]
        values[_BACKGROUND], values[_NOISE] = min(upper[x], lower[x]), noise[x]
        values[_TEXTURE], values[_UNEVENNESS] = texture[x], unevenness[x]


def _build_features(
    cells: CandidateCells, measurements: Floats, width: int, cell_size_px: tuple[float, float]
) -> Floats:
    """Return features that are independent of the frame's gain and black level."""
    speckle, widths_px, amplitudes, jitter, texture, backgrounds, noise, unevenness = measurements.T
    amplitudes = np.maximum(amplitudes, MIN_AMPLITUDE_RATIO * max(amplitudes.max(), 1e-20))
    probabilities, chain_ids = cells.probabilities, cells.chain_ids
    logits = np.log((probabilities + 1e-9) / (1 + 1e-6 - probabilities)).clip(max=MAX_LOGIT)
    appearance = np.log(
        [
            speckle.clip(SPECKLE_FLOOR, 1),
            widths_px,
            amplitudes / amplitudes.max(),
            (jitter / amplitudes).clip(0.005, 2),
            (texture / amplitudes).clip(0.005, 2),
        ]
    )
    lengths = np.bincount(chain_ids)[chain_ids]

    def average_by_chain(values: Floats) -> Floats:
        return np.asarray(np.bincount(chain_ids, values)[chain_ids] / lengths)

    weights = probabilities**REFERENCE_EXPONENT * np.sqrt(lengths)
    relative = appearance - (appearance @ weights / weights.sum())[:, None]
    column_sums = np.bincount(cells.columns, probabilities, width)
    steps = np.abs(np.diff(cells.rows, append=0)) * (np.diff(chain_ids, append=-1) == 0)
    slopes = average_by_chain(steps) * cell_size_px[1] / cell_size_px[0]
    peaks = amplitudes + backgrounds - backgrounds.min()
    frame_features = [
        np.sqrt((probabilities**REFERENCE_EXPONENT).sum() / width),
        np.sqrt(np.minimum(probabilities, 1 - probabilities).sum() / width),
    ]
    features = np.empty((FEATURE_COUNT, len(logits)), np.float32)
    features[:-2] = [
        logits,
        average_by_chain(logits),
        np.log(lengths / width),
        np.minimum(column_sums[cells.columns] - probabilities, 1),  # The competitors.
        np.minimum(slopes, 3),
        *appearance,
        *relative,
        average_by_chain(relative[_SPECKLE]),
        average_by_chain(relative[_TEXTURE]),
        np.log((texture + 0.005 * amplitudes) / (noise + 0.005 * amplitudes)),
        np.log(widths_px / cell_size_px[1] / np.maximum(cells.thicknesses, 1)),
        np.log((noise / amplitudes).clip(0.005, 2)),
        np.log((unevenness / amplitudes).clip(0.005, 1)),
        peaks / peaks.max(),  # Saturation removes speckle.
        average_by_chain(np.abs(relative[_WIDTH])),
    ]
    features[-2:] = np.array(frame_features)[:, None]
    return features.T
