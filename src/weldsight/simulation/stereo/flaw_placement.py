"""Random sizes and non-overlapping positions for a weld's flaws, by rejection sampling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_sign
from weldsight.simulation.stereo.flaws import Flaw

_MIN_SPACING_MM = 1.5  # Between the bounding boxes of two flaws.
_MAX_LATERAL_EXTENT_MM = 22  # From the center line, which keeps a flaw on the 50 mm wide plate.
_ATTEMPTS_PER_FLAW = 10
_ATTEMPTS_PER_LENGTH = 20
_LENGTH_GROWTH_FACTOR = 1.15


@dataclass(frozen=True)
class FlawPlacement:
    """The size and position chosen for a `Flaw`."""

    extent_mm: float  # Diameter or length.
    angle_rad: float
    along_mm: float
    side: float


def place_flaws(
    rng: Generator,
    flaws: Sequence[Flaw],
    length_mm: float,
    max_length_mm: float,
    bead_width_mm: float,
) -> tuple[list[FlawPlacement], float]:
    """Return a placement for each flaw, and the weld's length.

    The length grows from `length_mm` up to `max_length_mm` if the flaws do not fit.
    """
    extents_mm = [_sample_extent_mm(rng, flaw, 0.6 * length_mm) for flaw in flaws]
    while True:
        for _ in range(_ATTEMPTS_PER_LENGTH):
            placements = _try_placement(rng, flaws, extents_mm, length_mm, bead_width_mm)
            if placements is not None:
                return placements, length_mm
        if length_mm >= max_length_mm:
            raise ValueError(f"flaws do not fit on a weld of {length_mm:.0f} mm, got {flaws}")
        length_mm = min(_LENGTH_GROWTH_FACTOR * length_mm, max_length_mm)


def _sample_extent_mm(rng: Generator, flaw: Flaw, max_length_mm: float) -> float:
    if flaw.is_round:
        return flaw.diameter_mm or sample_log_uniform(rng, 0.5, 4 if flaw.label == "pore" else 2)
    return flaw.length_mm or min(sample_log_uniform(rng, 4, 25), max_length_mm)


def _try_placement(
    rng: Generator,
    flaws: Sequence[Flaw],
    extents_mm: list[float],
    length_mm: float,
    bead_width_mm: float,
) -> list[FlawPlacement] | None:
    """Place the flaws one by one, or return None if one of them does not fit."""
    placements = []
    centers_mm, half_sizes_mm = np.empty((0, 2)), np.empty((0, 2))  # Of the boxes placed so far.
    for flaw, extent_mm in zip(flaws, extents_mm, strict=True):
        extent_in_widths = extent_mm / bead_width_mm
        angle_rad = _sample_angle_rad(rng, flaw, extent_in_widths)
        axis_ratios = (1, 1) if flaw.is_round else (math.cos(angle_rad), math.sin(angle_rad))
        half_size_mm = np.abs(axis_ratios) * extent_mm / 2
        max_along_mm = max(length_mm / 2 - half_size_mm[0], 0)
        if flaw.label == "crack":  # A crack deviates from its chord.
            half_size_mm[1] += 0.1 * extent_mm

        for _ in range(_ATTEMPTS_PER_FLAW):
            along_mm = flaw.along_mm
            if along_mm is None:
                along_mm = rng.uniform(-max_along_mm, max_along_mm)
            side = _sample_side(rng, flaw, extent_in_widths)
            center_mm = np.array([along_mm, side * bead_width_mm / 2])
            min_distances_mm = half_sizes_mm + half_size_mm + _MIN_SPACING_MM
            is_separated = (abs(centers_mm - center_mm) > min_distances_mm).any(1)
            if flaw.along_mm is not None or is_separated.all():
                break
        else:
            return None
        if (abs(center_mm) + half_size_mm > (length_mm / 2 + 1e-6, _MAX_LATERAL_EXTENT_MM)).any():
            return None
        centers_mm = np.vstack([centers_mm, center_mm])
        half_sizes_mm = np.vstack([half_sizes_mm, half_size_mm])
        placements.append(FlawPlacement(extent_mm, angle_rad, along_mm, side))
    return placements


def _sample_angle_rad(rng: Generator, flaw: Flaw, extent_in_widths: float) -> float:
    if flaw.label != "crack":
        return 0
    if flaw.angle_deg is not None:
        return math.radians(flaw.angle_deg)
    if extent_in_widths < 1.6 and sample_bernoulli(rng, 0.4):  # A transverse crack.
        return rng.normal(math.pi / 2, 0.2)
    return rng.normal(0, 0.1 / max(extent_in_widths, 0.5))


def _sample_side(rng: Generator, flaw: Flaw, extent_in_widths: float) -> float:
    if flaw.label == "lack_of_fusion":  # It is always on a toe.
        return math.copysign(1, flaw.side) if flaw.side else sample_sign(rng)
    if flaw.side is not None:
        return flaw.side
    if flaw.label == "pore":
        return rng.uniform(-1, 1) * max(0.7 - extent_in_widths, 0)
    if flaw.label == "crack":
        return rng.normal(0, 0.15)
    return sample_sign(rng) * (rng.uniform(1.3, 2.2) + extent_in_widths)
