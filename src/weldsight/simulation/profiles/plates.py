"""Random plates beside a joint, with clamps, edges, holes, marker lines, bends and spatter.

A clamp has the shape of a lap joint, and a hole that of a butt joint, so they are labeled as such.
The tracker then sees that it has two candidates.
"""

import math

import numpy as np
from numpy.random import Generator

from weldsight.geometry.profile_labels import SurfaceLabel
from weldsight.simulation.profiles.outline import Outline, OutlineJoint, OutlineSurface
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_sign

MAX_BUTT_STEP = 0.035  # A step that is no higher may also be a butt joint's mismatch.
MIN_CORNER_TURN_RAD = math.radians(24)
_PLATE_LENGTH = 1.4  # Beyond the view, also when it is tilted.
_MAX_MARKER_REFLECTANCE = 0.15  # A darker line cannot be told from a gap.


def add_plate(rng: Generator, outline: Outline, curvature: float) -> list[OutlineSurface]:
    """Continue `outline` to beyond the view, and return the plate's parts next to the joint.

    `curvature` is in radians per view width.
    """
    first_parts: list[OutlineSurface] = []
    parts, remaining = first_parts, _PLATE_LENGTH
    distractor_count = int(rng.choice(4, p=(0.58, 0.27, 0.11, 0.04)))
    for index in range(distractor_count + 1):
        length = sample_log_uniform(rng, 0.05, 0.5) if index < distractor_count else remaining
        add_distractor = _DISTRACTORS[rng.integers(len(_DISTRACTORS))]
        if add_distractor is _add_spatter_drop and index < distractor_count:
            length *= rng.random()  # Drops also lie next to the joint.
        length = max(length, 0.1 * (index == distractor_count))
        parts.append(outline.add_arc(length, max(min(curvature * length, 1.3), -1.3)))
        remaining -= length
        if index < distractor_count:
            parts = add_distractor(rng, outline, parts)
    return first_parts


def _add_step(
    rng: Generator, outline: Outline, before: list[OutlineSurface]
) -> list[OutlineSurface]:
    """Add a clamp, another sheet, or the plate's edge above the table."""
    height = sample_sign(rng) * sample_log_uniform(rng, 0.005, 0.35)
    shadow = sample_log_uniform(rng, 0.02, 0.5) * abs(height) * sample_bernoulli(rng, 0.4)
    start, after = outline.position, list[OutlineSurface]()
    outline.add_shadow(complex(shadow, height))
    names = ("lap", "butt") if abs(height) < MAX_BUTT_STEP else ("lap",)
    outline.joints.append(OutlineJoint(names, (start + outline.position) / 2, (before, after)))
    outline.angle_rad += rng.normal(0, 0.1) * sample_bernoulli(rng, 0.3)
    return after


def _add_hole(
    rng: Generator, outline: Outline, before: list[OutlineSurface]
) -> list[OutlineSurface]:
    """Add a hole, or a marker line that absorbs some or all of the light."""
    width, start, after = sample_log_uniform(rng, 0.002, 0.1), outline.position, before
    reflectance = rng.uniform(0, 0.7) * sample_bernoulli(rng, 0.55)
    is_black = reflectance < _MAX_MARKER_REFLECTANCE
    label = SurfaceLabel.OPENING if is_black else SurfaceLabel.PLATE
    outline.add_arc(width, 0, label).reflectance = reflectance
    if is_black:
        after = []
        center = (start + outline.position) / 2
        outline.joints.append(OutlineJoint(("butt",), center, (before, after), width))
    return after


def _add_bend(
    rng: Generator, outline: Outline, before: list[OutlineSurface]
) -> list[OutlineSurface]:
    """Add a pressed sheet's bend, back toward the horizontal if the outline is steep."""
    turn_rad = sample_sign(rng) * sample_log_uniform(rng, 0.05, 1.1)
    if abs(outline.angle_rad + turn_rad) > 1.1:
        turn_rad = -turn_rad
    if sample_bernoulli(rng, 0.6):
        outline.extend_surface(sample_log_uniform(rng, 0.04, 0.3), turn_rad)
        return before
    outline.angle_rad += turn_rad
    after: list[OutlineSurface] = []
    if abs(turn_rad) > MIN_CORNER_TURN_RAD:
        name = "fillet" if turn_rad > 0 else "outside-corner"
        corner = OutlineJoint((name,), outline.position, (before, after), min_side_fraction=0.12)
        outline.joints.append(corner)
    return after


def _add_plate_end(
    rng: Generator, outline: Outline, before: list[OutlineSurface]
) -> list[OutlineSurface]:
    """Add the plate's lit edge, and whatever lies far below it."""
    outline.angle_rad = rng.uniform(-1.0, -0.3) if outline.angle_rad > 0.2 else -1.2
    outline.add_arc(sample_log_uniform(rng, 0.015, 0.11), 0)
    outline.angle_rad = 0
    outline.add_shadow(complex(sample_log_uniform(rng, 0.01, 0.3), -rng.uniform(0.1, 0.8)))
    outline.angle_rad = rng.normal(0, 0.4)
    return []


def _add_spatter_drop(
    rng: Generator, outline: Outline, before: list[OutlineSurface]
) -> list[OutlineSurface]:
    """Add a drop or a dent that is too small for a bead or a groove."""
    radius = sample_log_uniform(rng, 0.002, 0.01)
    offsets = radius * (1 - np.exp(-1j * np.linspace(0, math.pi, 9)[1:]))
    height_ratio = 1 if sample_bernoulli(rng, 0.7) else rng.uniform(-0.6, 1)
    offsets = offsets.real + 1j * height_ratio * offsets.imag
    outline.add_offsets(offsets, SurfaceLabel.PLATE).is_outlier = True
    return before


_DISTRACTORS = (
    *(_add_step,) * 3,
    *(_add_hole,) * 2,
    *(_add_bend,) * 2,
    _add_plate_end,
    _add_spatter_drop,
)
