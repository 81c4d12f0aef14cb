"""Geometry of a weld: the bead's path, and a height map of the bead and the plate.

Bead coordinates are `along`, in the direction of welding, and `across`, perpendicular to it.
`side` is `across` normalized to 0 on the center line and to -1 and 1 at the toes.
"""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from weldsight.annotations import Annotation
from weldsight.array_types import Floats, Size
from weldsight.simulation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_sign,
    sample_smooth_curve,
    sample_smooth_field,
)

_TABLE_OVERSAMPLING = 8  # Lookup table entries per pixel.


@dataclass(frozen=True, eq=False)
class BeadPath:
    """The path of a bead through an image of `size`."""

    size: Size
    center_px: Floats  # (2,) x, y of the point where `along` is L / 2
    angle_rad: float
    bend_per_px: float  # The path deviates from its tangent by this times the distance squared.
    width_px: float
    toes_px: Floats  # (2, L) `across` of both toes, at each integer `along`
    ends_px: tuple[float, float]  # `along` of the round ends' centers; infinite if out of view
    has_crater: bool  # At the second end.

    def compute_points_px(self, along_px: ArrayLike, side: ArrayLike = 0.0) -> Floats:
        """Convert bead coordinates to (..., 2) image x, y."""
        along = np.asarray(along_px, float)
        length = self.toes_px.shape[1]
        low_toe, high_toe = (np.interp(along, np.arange(length), toe) for toe in self.toes_px)
        tangential = along - length / 2
        across = (low_toe + high_toe + np.asarray(side) * (high_toe - low_toe)) / 2
        lateral = across + self.bend_per_px * tangential**2
        offsets = (tangential + 1j * lateral) * np.exp(1j * self.angle_rad)
        return np.asarray(self.center_px + np.stack([offsets.real, offsets.imag], -1))

    def compute_visible_span_px(self) -> tuple[float, float]:
        """Return the range of `along` in which the center line is inside the image."""
        along_px = np.arange(self.toes_px.shape[1], dtype=float)
        points_px = self.compute_points_px(along_px)
        is_visible = ((points_px > 0) & (points_px < self.size)).all(1)
        start_px, end_px = np.clip(along_px[is_visible][[0, -1]], *self.ends_px)
        return float(start_px), float(end_px)

    def compute_coordinate_maps(self) -> tuple[Floats, Floats]:
        """Return the (H, W) `along` and `across` of every pixel."""
        x = np.arange(self.size[0], dtype=np.float32) + float(0.5 - self.center_px[0])
        y = np.arange(self.size[1], dtype=np.float32)[:, None] + float(0.5 - self.center_px[1])
        cos, sin = math.cos(self.angle_rad), math.sin(self.angle_rad)
        tangential = x * cos + y * sin
        across = y * cos - x * sin - self.bend_per_px * tangential * tangential
        return tangential + self.toes_px.shape[1] / 2, across


@dataclass(eq=False)
class WeldRelief:
    """The (H, W) maps that describe a weld's surface."""

    bead: BeadPath
    height_px: Floats  # Toward the camera, at the same scale as x and y.
    toe_distance_px: Floats  # Signed distance to the nearest toe; negative on weld metal.
    ripples: Floats  # About -1 in the troughs and 1 on the crests.
    annotations: list[Annotation] = field(default_factory=list)


def sample_bead_path(rng: Generator, size: Size) -> BeadPath:
    """Return a random bead that passes near the center of an image of `size`."""
    short_side_px = min(size)
    width_px = rng.triangular(30, 80, 200) * short_side_px / 640
    length = math.ceil(1.5 * math.hypot(*size))
    # Half of all beads are nearly parallel to an image axis, as with a handheld camera.
    aligned_angle_rad = float(rng.integers(4) * math.pi / 2 + rng.normal(0, 0.08))
    toes_px = sample_toes(rng, length, width_px)

    def sample_end_px(sign: int) -> float:
        offset = rng.uniform(0.12, 0.33) if sample_bernoulli(rng, 0.3) else math.inf
        return length / 2 + sign * short_side_px * offset

    start_px, end_px = sample_end_px(-1), sample_end_px(1)
    return BeadPath(
        size,
        center_px=np.array(size) / 2 + short_side_px * rng.uniform(-0.14, 0.14, 2),
        angle_rad=aligned_angle_rad if sample_bernoulli(rng, 0.5) else rng.uniform(0, math.tau),
        bend_per_px=rng.uniform(-0.3, 0.3) / max(size) if sample_bernoulli(rng, 0.3) else 0.0,
        width_px=width_px,
        toes_px=toes_px,
        ends_px=(start_px, end_px),
        has_crater=math.isfinite(end_px) and sample_bernoulli(rng, 0.8),
    )


def sample_toes(rng: Generator, length: int, width_px: float) -> Floats:
    """Return the (2, length) `across` coordinates of two wavy toes, about `width_px` apart."""
    amplitude_px = width_px * sample_log_uniform(rng, 0.012, 0.05)
    length_in_widths = length / width_px
    common_noise = sample_smooth_curve(rng, length, length_in_widths / 2)
    toes_px = []
    for side in (-1, 1):
        coarse_noise = common_noise + 0.7 * sample_smooth_curve(rng, length, length_in_widths * 1.3)
        fine_noise = sample_smooth_curve(rng, length, length_in_widths * 6)
        toes_px.append(
            side * width_px / 2 + amplitude_px * coarse_noise + amplitude_px * 0.2 * fine_noise
        )
    return np.array(toes_px, np.float32)


def sample_relief(
    rng: Generator, bead: BeadPath, stacked_dimes: bool, plate_slope: float | None = None
) -> WeldRelief:
    """Return a random surface for `bead`.

    `stacked_dimes` selects the regular, overlapping ripples that dabbed filler metal leaves.
    `plate_slope` is positive for a fillet, negative for an outside corner, and random if None.
    """
    along_px, across_px = bead.compute_coordinate_maps()
    half_width_px = bead.width_px / 2
    low_toe_px, high_toe_px = (_interpolate_table(toe, along_px) for toe in bead.toes_px)
    side = (2 * across_px - low_toe_px - high_toe_px) / (high_toe_px - low_toe_px)
    end_offset = (along_px - np.clip(along_px, *bead.ends_px)) / half_width_px
    radius = np.sqrt(side * side + end_offset * end_offset)  # 1 at the toes.

    ripples = _sample_ripples(rng, bead, along_px, side, stacked_dimes)
    radius -= ripples * (0.025 if stacked_dimes else 0.008)
    dome = np.maximum(1 - radius * radius, 0)
    crown_noise = _sample_field(rng, bead.size, half_width_px * rng.uniform(0.5, 1.2))
    crown_px = half_width_px * rng.uniform(0.2, 0.48) * (1 + crown_noise * rng.uniform(0.03, 0.11))
    if stacked_dimes:
        ripple_height_px = half_width_px * rng.uniform(0.008, 0.024)
    else:
        ripple_height_px = half_width_px * sample_log_uniform(rng, 0.002, 0.009)
    height_px = dome * crown_px + np.clip(dome * 5, 0, 1) * ripples * ripple_height_px
    if bead.has_crater:
        crater_offset = (along_px - bead.ends_px[1]) / (half_width_px * rng.uniform(1, 1.4))
        crater_radius_squared = side * side + crater_offset * crater_offset
        crater = np.maximum(1 - crater_radius_squared * rng.uniform(1.3, 2.4), 0)
        height_px -= crater * crater * crown_px * rng.uniform(0.5, 0.9)

    if plate_slope is None and sample_bernoulli(rng, 0.35):
        plate_slope = rng.uniform(0.15, 0.6) * (1 if sample_bernoulli(rng, 0.8) else -0.6)
    if plate_slope:
        rounding_px = dome * (0.6 * half_width_px)  # Weld metal rounds the corner.
        height_px += np.sqrt(across_px * across_px + rounding_px * rounding_px) * plate_slope
    toe_distance_px = (radius - 1) * half_width_px
    if sample_bernoulli(rng, 0.5):  # The unwelded joint continues beyond the bead's ends.
        half_gap_px = half_width_px * rng.uniform(0.06, 0.25)
        gap = np.maximum(1 - np.square(across_px / half_gap_px), 0)
        height_px -= gap * np.clip(toe_distance_px, 0, half_width_px * 0.12)
    return WeldRelief(bead, height_px, toe_distance_px, ripples)


def add_excess_metal(rng: Generator, relief: WeldRelief, along_px: float) -> None:
    """Add and annotate a lump of metal at `along_px`, on the bead or overlapping a toe."""
    bead = relief.bead
    sign = sample_sign(rng)
    side = sign * (rng.uniform(0.95, 1.25) if sample_bernoulli(rng, 0.75) else rng.uniform(0, 1))
    size_factor = 1.6 if abs(side) < 0.8 else 1
    radius_px = max(3.0, bead.width_px * rng.uniform(0.18, 0.38) * size_factor)
    drop_count = int(rng.integers(2, 6))
    offsets_px = (np.arange(drop_count) - (drop_count - 1) / 2) * radius_px * rng.uniform(0.5, 1.1)
    drop_along_px = np.clip(along_px + offsets_px, *bead.compute_visible_span_px())
    jitter_px = rng.normal(0, 0.25 * radius_px, (drop_count, 2))
    centers_px = np.clip(bead.compute_points_px(drop_along_px, side) + jitter_px, 0, bead.size)
    drop_radii_px = radius_px * rng.uniform(0.55, 1.0, drop_count)

    # The lump is a level set of summed Gaussians (metaballs), which merge like liquid drops.
    left, top = np.maximum(centers_px.min(0) - 3 * radius_px, 0).astype(int)
    right, bottom = np.minimum(centers_px.max(0) + 3 * radius_px, bead.size).astype(int)
    y, x = np.ogrid[top:bottom, left:right]
    density = sum(
        np.exp(-((x - center_x) ** 2 + (y - center_y) ** 2) / drop_radius_px**2)
        for (center_x, center_y), drop_radius_px in zip(
            centers_px - 0.5, drop_radii_px, strict=True
        )
    )
    window_size = (int(right - left), int(bottom - top))
    level_set = np.log(density + 1e-9) + 0.9  # Positive inside the lump.
    level_set += rng.uniform(0.05, 0.2) * _sample_field(rng, window_size, radius_px * 0.6)
    level_set += rng.uniform(0.0, 0.07) * _sample_field(rng, window_size, radius_px * 0.2)

    window = np.s_[top:bottom, left:right]
    relief.height_px[window] += (np.sqrt(np.maximum(level_set, 0) + 0.04) - 0.2) * radius_px * 0.7
    lump_distance_px = -level_set * radius_px / 2
    relief.toe_distance_px[window] = np.minimum(relief.toe_distance_px[window], lump_distance_px)
    mask = (level_set > 0).astype(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    polygon = cv2.approxPolyDP(max(contours, key=cv2.contourArea), 0.6, closed=True)
    outline_px = polygon[:, 0] + np.array([left, top]) + 0.5
    relief.annotations.append(Annotation.from_outline("excess_metal", outline_px))


def _sample_ripples(
    rng: Generator, bead: BeadPath, along_px: Floats, side: Floats, stacked_dimes: bool
) -> Floats:
    """Return the (H, W) ripple pattern. Each ripple is a past solidification front of the pool."""
    half_width_px = bead.width_px / 2
    length = bead.toes_px.shape[1]
    pitch_ratio = rng.uniform(0.25, 0.6) if stacked_dimes else rng.uniform(0.1, 0.25)
    pitch_px = max(4.0, half_width_px * pitch_ratio)
    ripple_count = length / pitch_px
    phase = np.arange(length) / pitch_px  # In cycles.
    phase += sample_smooth_curve(rng, length, ripple_count / 1.5) * (0.1 if stacked_dimes else 0.3)
    # Stacked dimes form a sawtooth: a steep rise followed by a gentle fall.
    harmonics = (1, 2, 3) if stacked_dimes else (1,)
    wave = sum(np.sin(math.tau * order * phase) / order**1.4 for order in harmonics)
    wave *= 1 + sample_smooth_curve(rng, length, ripple_count) * (0.12 if stacked_dimes else 0.5)
    wave += sample_smooth_curve(rng, length, length / 2.2) * (0.1 if stacked_dimes else 0.3)

    side_squared = np.minimum(side * side, 1.05)
    front_offset = (1 - np.sqrt(1 - side_squared * 0.92)) * rng.uniform(0.9, 1.3)
    if not stacked_dimes:  # A fast-moving pool has a pointed tail.
        front_offset += (np.sqrt(side_squared + 0.03) - 0.17) * rng.uniform(0, 1.1)
    noise = _sample_field(rng, bead.size, half_width_px * 0.6)
    front_noise = noise * (0.025 if stacked_dimes else 0.05)
    amplitude = 1 + noise[::-1] * (0.2 if stacked_dimes else 0.4)
    front_px = along_px - (front_offset + front_noise) * half_width_px
    if math.isfinite(bead.ends_px[1]):  # The last pool solidifies in rings around a smooth center.
        end_offset = (along_px - bead.ends_px[1]) / half_width_px
        end_distance = np.sqrt(end_offset * end_offset * 0.7 + side * side)
        ring_front_px = bead.ends_px[1] - (end_distance + front_noise * 2) * half_width_px
        front_px += (ring_front_px - front_px) * np.clip(end_offset + 1.5, 0, 1)
        amplitude *= np.clip(end_distance - 0.45, 0.04, 1)
    return _interpolate_table(wave, front_px) * amplitude


def _interpolate_table(table: ArrayLike, positions: Floats) -> Floats:
    """Evaluate a 1D `table` at fractional `positions`.

    Indexing an oversampled table is much faster than interpolating at every pixel.
    """
    values = np.asarray(table)
    fine_positions = np.arange(0, len(values), 1 / _TABLE_OVERSAMPLING)
    oversampled = np.interp(fine_positions, np.arange(len(values)), values).astype(np.float32)
    indices = (positions * _TABLE_OVERSAMPLING).astype(np.intp)
    return np.asarray(oversampled.take(indices, mode="clip"))


def _sample_field(rng: Generator, size: Size, spacing_px: float) -> Floats:
    """Return a smooth random field whose knots are about `spacing_px` apart."""
    grid_size = max(2, round(size[0] / spacing_px)), max(2, round(size[1] / spacing_px))
    return sample_smooth_field(rng, size, grid_size)
