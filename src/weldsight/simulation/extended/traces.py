"""Stripe geometry in pixels: tubes, steep corners, lit gaps and low beads, with distractors."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Size
from weldsight.simulation.random_geometry import sample_trace
from weldsight.simulation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_sign,
    sample_smooth_curve,
)
from weldsight.simulation.sensor import MAX_SLOPE

_MIN_LIT_FRACTION = 0.35  # Of the columns; a sample with fewer is rejected.
_MIN_JOINT_ASPECT_RATIO = 0.3  # Height over width. A lower frame rarely contains a whole groove.


@dataclass(frozen=True, eq=False)
class Trace:
    """The course of a stripe, and the features of the part that it crosses."""

    rows_px: Floats  # (W,) NaN where the stripe is absent
    gain: Floats  # (W,) relative reflectance of the surface
    joint_column: int
    edges: list[float] = field(default_factory=list)  # Between faces, in frame widths.
    dark_intervals: list[tuple[float, float]] = field(default_factory=list)  # Gaps, holes, ink.


def sample_extended_trace(rng: Generator, size: Size, is_tube: bool = False) -> Trace:
    """Return a random trace for a frame of `size`. With `is_tube`, it is a coped tube joint."""
    width, height = size
    samplers = [_sample_low_bead, _sample_open_butt, _sample_corner]
    if height > _MIN_JOINT_ASPECT_RATIO * width:
        samplers += [_sample_corner, _sample_open_butt, _sample_coped_joint, _sample_single_tube]
        samplers += [_sample_plate_joint] * 3
    sample_shape = _sample_coped_joint if is_tube else samplers[rng.integers(len(samplers))]
    while True:
        trace = sample_shape(rng, size, int(rng.triangular(0.12, 0.5, 0.88) * width))
        if not is_tube and sample_bernoulli(rng, 0.4):
            for _ in range(rng.integers(1, 4)):
                _add_distractor(rng, trace, height)
        rows_px = trace.rows_px
        if sample_bernoulli(rng, 0.15):  # The sensor is rolled, up to a diagonal stripe.
            rows_px += rng.uniform(-1, 1) * height * np.linspace(-0.5, 0.5, width)
        rows_px[(rows_px < 0) | (rows_px > height - 1)] = np.nan
        if np.isfinite(rows_px).mean() > _MIN_LIT_FRACTION:
            return trace


def _place_trace(rng: Generator, size: Size, column: int, offsets_px: Floats) -> Trace:
    """Return a trace with the (W,) `offsets_px`, randomly inverted, from a random row."""
    width, height = size
    rows_px = rng.uniform(0.1, 0.9) * height + sample_sign(rng) * offsets_px
    return Trace(rows_px, np.ones(width), column, edges=[column / width])


def _sample_plate_offsets(rng: Generator, x_px: Floats) -> Floats:
    """Return the rows of a slightly tilted and curved plate, which are 0 at `x_px` = 0."""
    curvature = rng.normal(0, 0.12) * sample_bernoulli(rng, 0.4) / len(x_px)
    return np.asarray(rng.normal(0, 0.04) * x_px + curvature * x_px**2)


def _sample_plate_joint(rng: Generator, size: Size, column: int) -> Trace:
    """Return a trace of the basic range, whose sharpest bend replaces `column`."""
    rows_px = sample_trace(rng, size)
    bend = np.nan_to_num(np.abs(np.diff(rows_px, 2)), nan=0.01)
    column = int(np.argmax(bend * np.hanning(len(bend)))) + 1
    return Trace(rows_px, np.ones(size[0]), column, edges=[column / size[0]])


def _sample_corner(rng: Generator, size: Size, column: int) -> Trace:
    """Return two faces, of which one may be steep, or much dimmer than the other."""
    x_px = np.arange(size[0], dtype=float) - column
    is_second_face = sample_sign(rng) * x_px > 0
    first_slope = rng.normal(0.15, 0.3) if sample_bernoulli(rng, 0.7) else rng.uniform(0.4, 1.8)
    second_slope = sample_log_uniform(rng, 0.08, 0.85 * MAX_SLOPE)
    offsets_px = np.abs(x_px) * np.where(is_second_face, second_slope, first_slope)
    if sample_bernoulli(rng, 0.25):  # A root gap.
        offsets_px += is_second_face * rng.normal(0, 0.02) * size[1]
    trace = _place_trace(rng, size, column, offsets_px)
    if sample_bernoulli(rng, 0.4):
        is_dimmed = is_second_face == sample_bernoulli(rng, 0.5)
        trace.gain[is_dimmed] = sample_log_uniform(rng, 0.1, 0.7)
    return trace


def _sample_coped_joint(rng: Generator, size: Size, column: int) -> Trace:
    """Return two arcs that meet in a corner, and fade where the tubes curve away."""
    width = size[0]
    x_px = np.arange(width, dtype=float) - column
    offsets_px, gain = np.zeros(width), np.ones(width)
    for is_side in (x_px < 0, x_px >= 0):
        distance = np.abs(x_px[is_side]) / width
        curvature = rng.uniform(-0.6, 0.25) * sample_bernoulli(rng, 0.75)
        offsets_px[is_side] = width * distance * (rng.uniform(0.1, 0.8) + curvature * distance)
        gain[is_side] = np.exp(-((distance / rng.uniform(0.3, 1.2)) ** 2)) * rng.uniform(0.6, 1.3)
    trace = _place_trace(rng, size, column, offsets_px)
    trace.gain[:] = gain
    return trace


def _sample_single_tube(rng: Generator, size: Size, column: int) -> Trace:
    """Return an elliptical arc that dims toward the tube's outline."""
    width = size[0]
    x_px = np.arange(width, dtype=float) - column
    radius_px = rng.uniform(0.2, 0.6) * width
    cosine = np.sqrt(np.maximum(1 - (x_px / radius_px) ** 2, 0))
    offsets_px = rng.uniform(0.15, 0.9) * radius_px * (1 - cosine) + rng.normal(0, 0.15) * x_px
    trace = _place_trace(rng, size, column, np.where(cosine > 0.25, offsets_px, np.nan))
    trace.gain[:] = cosine ** rng.uniform(0.5, 3)
    trace.edges[:] = [(column - radius_px) / width, (column + radius_px) / width]
    return trace


def _sample_open_butt(rng: Generator, size: Size, column: int) -> Trace:
    """Return a square or beveled gap whose floor is lit."""
    width, height = size
    x_px = np.arange(width, dtype=float) - column
    half_gap_px = width * sample_log_uniform(rng, 0.008, 0.13)
    offsets_px = _sample_plate_offsets(rng, x_px)
    if sample_bernoulli(rng, 0.4):
        offsets_px += (x_px > 0) * rng.normal(0, 0.015) * height
    if sample_bernoulli(rng, 0.4):
        sidewall_px = (np.abs(x_px) - half_gap_px).clip(0) * sample_log_uniform(rng, 0.4, 2.5)
        offsets_px += (sidewall_px - rng.uniform(0.08, 0.4) * height).clip(max=0)
    is_gap = np.abs(x_px) < half_gap_px
    offsets_px -= is_gap * height * sample_log_uniform(rng, 0.012, 0.35)
    trace = _place_trace(rng, size, column, offsets_px)
    trace.gain[is_gap] = sample_log_uniform(rng, 0.2, 1.2)
    left, right = rng.uniform(0, 0.5, 2) * (rng.random(2) < 0.5)  # Shadows of the edges.
    is_shadowed = (x_px < (left - 1) * half_gap_px) | (x_px > (1 - right) * half_gap_px)
    trace.rows_px[is_gap & is_shadowed] = np.nan
    trace.dark_intervals.append(((column - half_gap_px) / width, (column + half_gap_px) / width))
    return trace


def _sample_low_bead(rng: Generator, size: Size, column: int) -> Trace:
    """Return a plate with a bead that is a few pixels high, and dim at its toes."""
    width, height = size
    x_px = np.arange(width, dtype=float) - column
    position = x_px / (width * sample_log_uniform(rng, 0.015, 0.12))  # The toes are at -1 and 1.
    crown = np.maximum(1 - position**2, 0) * (1 + 0.15 * sample_smooth_curve(rng, width, 60))
    crown_px = sample_log_uniform(rng, 1, 2 + min(0.1 * height, 0.03 * width))
    trace = _place_trace(rng, size, column, _sample_plate_offsets(rng, x_px) + crown_px * crown)
    trace.gain[np.abs(position) < 1] = sample_log_uniform(rng, 0.35, 1.5)
    trace.gain[np.abs(np.abs(position) - 0.85) < 0.2] *= rng.uniform(0.2, 1)
    return trace


def _add_distractor(rng: Generator, trace: Trace, height: int) -> None:
    """Add a clamp, a hole, a plate edge or a marker line beside the joint, in place."""
    width = len(trace.rows_px)
    side = sample_sign(rng)
    start = trace.joint_column / width + side * rng.uniform(0.08, 0.45)
    distance = side * (np.arange(width) / width - start)  # In frame widths, away from the joint.
    step_px = sample_sign(rng) * height * sample_log_uniform(rng, 0.015, 0.4)
    kind = ("clamp", "hole", "plate edge", "marker line")[rng.integers(4)]
    length = {
        "clamp": rng.uniform(0.04, 0.3),
        "hole": sample_log_uniform(rng, 0.01, 0.1),
        "plate edge": 1.0,
        "marker line": sample_log_uniform(rng, 0.004, 0.03),
    }[kind]
    is_inside = (distance > 0) & (distance < length)
    end = start + side * length
    if kind == "marker line":
        trace.gain[is_inside] *= sample_log_uniform(rng, 0.03, 0.5)
    elif kind == "hole" and sample_bernoulli(rng, 0.6):
        trace.rows_px[is_inside] = np.nan
    else:
        tilt = rng.normal(0, 0.25) * sample_bernoulli(rng, 0.4)
        trace.rows_px[is_inside] += step_px + tilt * width * distance[is_inside]
        trace.gain[is_inside] *= sample_log_uniform(rng, 0.25, 2)
        shadow_length = sample_log_uniform(rng, 0.002, 0.04) * sample_bernoulli(rng, 0.6)
        trace.rows_px[np.abs(distance) < shadow_length / 2] = np.nan
    if kind in ("hole", "marker line"):
        trace.dark_intervals.append((min(start, end), max(start, end)))
    else:
        trace.edges.extend([start, end])
