"""The search for a closed butt joint: a thin line in the ambient light that crosses the stripe.

A joint is smooth, stands out from the texture around it, and continues to the edge of its plate.
Scratches end, grain has many lines, and spatter is brighter than a reflection of ambient light.

Thresholds were set on `simulation/closed_butts.py`, with `benchmarks/closed_butt.py --tuning`.
Intensities are in gray levels of an 8-bit image.
"""

import math
from typing import NamedTuple

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.seam.joints.closed_butt_candidates import LineCandidate, extract_candidate
from weldsight.seam.joints.closed_butt_continuation import trace_line
from weldsight.seam.joints.closed_butt_evidence import (
    BLOCK_COUNT,
    BLOCK_ROW_COUNT,
    SIDE_BLOCK_COUNT,
    SIDE_ROW_COUNT,
    Band,
    compute_amplitudes,
    compute_evidence,
    sample_sides,
)
from weldsight.seam.joints.closed_butt_paths import compute_margin

CLEARANCE_TO_WIDTH_RATIO = 1.2  # Rows skipped on each side of the center line, per stripe width.
CONTEXT_COLUMN_COUNT = 24  # On each side of a window. Lines there count toward texture.
MIN_AMBIENT_INTENSITY = 8.0  # On a darker surface, a joint's contrast is below one gray level.
MIN_SEPARATION_PX = 8.0  # Closer lines are the two edges of one joint.
MAX_LINE_COUNT = 3  # More comparable lines are texture.

MIN_JOINT_INLIER_COUNT = 7  # Blocks: one side of the stripe, less one.
MIN_JOINT_LENGTH = 22  # Blocks, unless both ends reach an edge. Simulated scratches have up to 20.
MIN_JOINT_COVERAGE = 0.75
MIN_JOINT_SIGNIFICANCE = 5.0
MIN_JOINT_TO_GRAIN_RATIO = 4.0  # Of their amplitudes.
# JPEG block edges and sensor columns are faint lines that run exactly along a pixel column.
MAX_ALIGNED_RANGE_PX = 2.0
MIN_ALIGNED_AMPLITUDE = 3.0
# A line that exceeds its surface by more than either of these is spatter.
MAX_EXCESS_INTENSITY = 32.0
MAX_EXCESS_RATIO = 0.75  # Of the surface's intensity.
# A rival has at least these fractions of a joint's significance and of its inliers.
MIN_RIVAL_SIGNIFICANCE_RATIO = 0.4
MIN_RIVAL_INLIER_RATIO = 0.5
APPEARANCE_SIGMA_PX = 0.42  # Lighting moves the visible line relative to the joint.

PROBE_STRIDE = 8  # Columns between the pixels that test for ambient light.

_SIDE_BLOCK_ROWS_PX = np.arange(SIDE_BLOCK_COUNT) * BLOCK_ROW_COUNT + (BLOCK_ROW_COUNT - 1) / 2


class _BandGeometry(NamedTuple):
    """The location of a band in the searched region."""

    gray: Image
    is_vertical: bool
    first_column: int
    rows_px: Floats  # The stripe's, in each of the band's columns.
    clearance: int
    gray_level: float

    def locate_point(self, line: LineCandidate, offset_px: float) -> tuple[float, float]:
        """Return the column and the row of `line` in `gray`, `offset_px` rows from the stripe."""
        column = line.compute_column(offset_px)
        index = min(max(round(column), 0), len(self.rows_px) - 1)
        return self.first_column + column, self.rows_px.item(index) + offset_px


class CrossingLine(NamedTuple):
    """A line that crosses the stripe."""

    column: float  # Where it crosses the center line, in the searched region.
    sigma_px: float
    significance: float  # Its amplitude over that of the texture around it.


def find_crossing_lines(
    gray: Image,
    is_vertical: bool,
    first_column: int,
    rows_px: Floats,
    stripe_width_px: float,
    column_window: tuple[float, float] | None = None,
) -> list[CrossingLine]:
    """Return the lines that may be a closed butt joint, and their rivals, the strongest first.

    The list is empty if no line is a credible joint. More than one line is ambiguous. Columns and
    rows are pixel coordinates in `gray`, along and across the stripe.

    Args:
        gray: The searched region, as `convert_to_gray` returns it.
        is_vertical: Whether the stripe runs from top to bottom.
        first_column: The column of `rows_px[0]`.
        rows_px: The (N,) finite, smooth rows of the whole stripe in successive columns.
        stripe_width_px: The stripe's full width at half maximum.
        column_window: If given, only lines that cross between these columns are returned.
    """
    low, high = float(first_column), float(first_column + len(rows_px) - 1)
    window = column_window or (low, high)
    start = math.floor(max(low, window[0] - CONTEXT_COLUMN_COUNT))
    stop = math.ceil(min(high, window[1] + CONTEXT_COLUMN_COUNT)) + 1
    if stop - start < 2:
        return []
    pixels = gray if is_vertical else gray.T  # Indexed by column and row.
    rows_px = np.minimum(np.maximum(rows_px, 0, dtype=np.float64), pixels.shape[1] - 1)
    clearance = int(CLEARANCE_TO_WIDTH_RATIO * stripe_width_px) + 2
    probe_columns = np.arange(start, stop, PROBE_STRIDE)
    probe_rows = rows_px[probe_columns - first_column].astype(int)
    # Other types do not state their range, so the stripe's maximum is taken as full scale.
    is_8_bit = gray.dtype == np.uint8
    gray_level = 1.0 if is_8_bit else float(pixels[probe_columns, probe_rows].max()) / 255
    ambient_rows = np.maximum(probe_rows - clearance - BLOCK_ROW_COUNT // 2, 0)
    if not 0 < MIN_AMBIENT_INTENSITY * gray_level < pixels[probe_columns, ambient_rows].max():
        return []

    margin = compute_margin(clearance)
    origin = start - margin
    band_rows_px = rows_px.take(np.arange(origin, stop + margin) - first_column, mode="clip")
    geometry = _BandGeometry(gray, is_vertical, origin, band_rows_px, clearance, gray_level)
    candidates = _extract_candidates(sample_sides(*geometry), clearance, margin)
    if _is_texture(candidates):
        return []
    low, high = max(low, window[0]) - origin, min(high, window[1]) - origin
    candidates = [line for line in candidates if low <= line.column <= high]
    joints = [line for line in candidates if _is_distinct(line) and _is_long(line, geometry)]
    lines = [line for line in candidates if any(_is_rival(line, joint) for joint in joints)]
    return [] if any(map(_is_spatter, lines)) else _merge_edges(lines, origin)


def _extract_candidates(band: Band, clearance: int, margin: int) -> list[LineCandidate]:
    """Return up to MAX_LINE_COUNT + 1 lines that cross the stripe inside the band's `margin`."""
    side_rows_px = clearance + _SIDE_BLOCK_ROWS_PX
    block_rows_px = np.concatenate((-side_rows_px[::-1], side_rows_px))
    amplitudes = compute_amplitudes(band)
    evidence = compute_evidence(amplitudes)
    candidates: list[LineCandidate] = []
    while len(candidates) <= MAX_LINE_COUNT:
        candidate = extract_candidate(band, amplitudes, evidence, block_rows_px, margin)
        if candidate is None:
            break
        candidates.append(candidate)
    return candidates


def _merge_edges(lines: list[LineCandidate], origin: int) -> list[CrossingLine]:
    """Return one result for each joint, the strongest first. The band starts at column `origin`."""
    results = []
    while lines:
        best = max(lines, key=_compute_weight)
        edges = [(line.column, _compute_weight(line)) for line in lines if _are_close(line, best)]
        lines = [line for line in lines if not _are_close(line, best)]
        total_weight = sum(weight for _, weight in edges)
        column = sum(edge * weight for edge, weight in edges) / total_weight
        variance = sum((edge - column) ** 2 * weight for edge, weight in edges) / total_weight
        sigma_px = math.hypot(best.sigma_px, math.sqrt(variance), APPEARANCE_SIGMA_PX)
        results.append(CrossingLine(origin + column, sigma_px, best.significance))
    return results


def _compute_weight(line: LineCandidate) -> float:
    return (line.amplitude * line.inlier_count) ** 2


def _are_close(line: LineCandidate, other: LineCandidate) -> bool:
    return abs(line.column - other.column) < MIN_SEPARATION_PX


def _is_texture(lines: list[LineCandidate]) -> bool:
    if len(lines) <= MAX_LINE_COUNT:
        return False
    significances = [line.significance for line in lines]
    return min(significances) >= MIN_RIVAL_SIGNIFICANCE_RATIO * max(significances)


def _is_distinct(line: LineCandidate) -> bool:
    """Return whether `line` is continuous, and stands out from texture and artifacts."""
    is_aligned = line.column_range_px < MAX_ALIGNED_RANGE_PX
    return (
        line.crosses_stripe
        and line.inlier_count >= MIN_JOINT_INLIER_COUNT
        and line.coverage >= MIN_JOINT_COVERAGE
        and line.significance >= MIN_JOINT_SIGNIFICANCE
        and line.amplitude >= MIN_JOINT_TO_GRAIN_RATIO * line.grain_amplitude
        and not (is_aligned and line.amplitude < MIN_ALIGNED_AMPLITUDE)
    )


def _is_long(line: LineCandidate, geometry: _BandGeometry) -> bool:
    """Return whether `line` is longer than a scratch, or runs from edge to edge of its surface."""
    missing_count, edge_count = MIN_JOINT_LENGTH - line.inlier_count, 0
    for direction, last_block in ((-1, 0), (1, BLOCK_COUNT - 1)):
        end = -1 if direction > 0 else 0
        reaches_end = abs(line.surface_blocks[end] - line.inlier_blocks[end]) <= 1
        if last_block not in line.surface_blocks:
            edge_count += reaches_end
            continue
        offset_px = geometry.clearance + SIDE_ROW_COUNT + BLOCK_ROW_COUNT / 2
        column, row = geometry.locate_point(line, direction * offset_px)
        last_column, last_row = geometry.locate_point(
            line, direction * (offset_px - BLOCK_ROW_COUNT)
        )
        slope = (column - last_column) / (direction * max(abs(row - last_row), 1.0))
        hit_count, reaches_edge = trace_line(
            geometry.gray,
            geometry.is_vertical,
            geometry.gray_level,
            column,
            row,
            slope,
            direction,
            missing_count,
        )
        missing_count, edge_count = (
            missing_count - hit_count,
            edge_count + (reaches_edge and reaches_end),
        )
    return missing_count <= 0 or edge_count == 2


def _is_rival(line: LineCandidate, joint: LineCandidate) -> bool:
    return (
        line.significance >= MIN_RIVAL_SIGNIFICANCE_RATIO * joint.significance
        and line.inlier_count >= MIN_RIVAL_INLIER_RATIO * joint.inlier_count
    )


def _is_spatter(line: LineCandidate) -> bool:
    max_excess = min(MAX_EXCESS_INTENSITY, MAX_EXCESS_RATIO * line.surface_intensity)
    return line.excess_intensity > max_excess
