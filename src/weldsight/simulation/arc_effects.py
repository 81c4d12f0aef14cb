"""Disturbances from the welding arc: glare, smoke and flying spatter."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image, Size
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_smooth_field

_SUBPIXEL_BITS = 4  # Fractional bits of the coordinates passed to OpenCV.
_HAZE_GRID_SIZE = (192, 128)  # Haze is smooth, so it is rendered at this size and upsampled.
_TRAJECTORY_POINT_COUNT = 13


@dataclass(frozen=True, eq=False)
class Haze:
    """The combined effect of glare and smoke on a frame."""

    glow: Floats  # (H, W) additive intensity: glare, and light scattered by smoke
    transmission: Floats  # (H, W) fraction of the laser light that passes through the smoke


def sample_haze(rng: Generator, size: Size) -> Haze:
    """Render random glare and smoke for a frame of `size`."""
    x, y = np.meshgrid(*(np.linspace(0, 1, count, dtype=np.float32) for count in _HAZE_GRID_SIZE))
    arc_x, arc_y = _sample_arc_position(rng)
    distance = np.hypot(x - arc_x, (y - arc_y) * rng.uniform(0.6, 1.2)) / rng.uniform(0.12, 0.6)
    glare = np.exp(-(distance ** rng.uniform(1, 2))) * sample_log_uniform(rng, 30, 350)
    if sample_bernoulli(rng, 0.25):  # Rays from scratches on the cover glass.
        rays = np.interp(np.arctan2(y - arc_y, x - arc_x), np.linspace(-4, 4, 90), rng.random(90))
        glare *= 1 + rng.uniform(0.1, 0.6) * (rays - 0.5)
    if sample_bernoulli(rng, 0.2):  # The arc or the weld pool is in view.
        glare += 600 * np.exp(-((distance / rng.uniform(0.08, 0.35)) ** 2))

    persistence = rng.uniform(0.35, 0.7)
    octaves = [
        persistence**octave * sample_smooth_field(rng, _HAZE_GRID_SIZE, (4 << octave, 3 << octave))
        for octave in range(4)
    ]
    smoke = 1 / (1 + np.exp(-rng.uniform(0.7, 2) * np.sum(octaves, axis=0)))
    glow = glare * (1 + rng.uniform(0, 1.2) * (smoke - 0.5))
    glow = glow + smoke * sample_log_uniform(rng, 4, 80)
    transmission = 1 - rng.uniform(0, 0.75) * smoke
    glow, transmission = (
        cv2.resize(field.astype(np.float32), size) for field in (glow, transmission)
    )
    return Haze(glow, transmission)


def sample_spatter(rng: Generator, size: Size) -> Floats:
    """Return the (H, W) intensity of spatter: streaks away from the arc, and defocused drops."""
    width, height = size
    scale_px = math.sqrt(width * height)
    canvas = np.zeros((height, width), np.uint8)
    arc_px = np.array(_sample_arc_position(rng)) * size
    typical_thickness_px = scale_px * sample_log_uniform(rng, 0.002, 0.012)
    angle_sigma_rad = rng.uniform(0.02, 0.35) if sample_bernoulli(rng, 0.8) else 3.0
    max_length_px = scale_px * rng.uniform(0.25, 0.65)
    is_tapered = sample_bernoulli(rng, 0.2)
    min_intensity, count = rng.uniform(25, 140), int(rng.uniform(2, 70))
    intensities = np.minimum(rng.uniform(min_intensity, 400, count), 255)

    for intensity in np.sort(intensities):  # The brightest is drawn last, on top.
        start_px = rng.uniform(-0.05, 1.05, 2) * size
        dx, dy = start_px - arc_px
        angle_rad = math.atan2(dy, dx) + rng.normal(0, angle_sigma_rad)
        if sample_bernoulli(rng, 0.1):  # The particle has bounced.
            angle_rad = rng.uniform(-math.pi, math.pi)
        thickness_px = typical_thickness_px * sample_log_uniform(rng, 0.45, 1.8)
        if sample_bernoulli(rng, 0.25):
            _paint_drop(rng, canvas, start_px, max(thickness_px, 0.004 * scale_px), intensity)
        else:
            length_px = max_length_px * rng.uniform(0.1, 1)
            path_px = sample_trajectory(rng, start_px, angle_rad, length_px)
            paint_streak(rng, canvas, path_px, thickness_px, intensity, is_tapered)

    blur_sigma_px = max(0.5, typical_thickness_px * sample_log_uniform(rng, 0.05, 0.4))
    spatter = cv2.GaussianBlur(canvas, (0, 0), blur_sigma_px).astype(np.float32)
    # A tumbling drop flickers. This keeps a network from identifying stripes by texture alone.
    if sample_bernoulli(rng, 0.15):
        knot_count = int(sample_log_uniform(rng, 20, 200))
        amplitude = rng.uniform(0.05, 0.2)
        spatter *= 1 + amplitude * sample_smooth_field(rng, size, (knot_count, knot_count))
    return spatter


def _sample_arc_position(rng: Generator) -> tuple[float, float]:
    """Return x and y as fractions of the frame size, usually near an edge of the frame."""
    if sample_bernoulli(rng, 0.15):
        return rng.uniform(-0.3, 1.3), rng.uniform(-0.2, 1.2)
    along_edge = rng.uniform(0.1, 0.9)
    across_edge = float(rng.integers(2)) + rng.normal(0, 0.18)
    return (along_edge, across_edge) if sample_bernoulli(rng, 0.7) else (across_edge, along_edge)


def sample_trajectory(
    rng: Generator, start_px: Floats, angle_rad: float, length_px: float
) -> Floats:
    """Return (K, 2) points of a straight or slightly curved path."""
    bend_rad = rng.normal(0, 0.35) if sample_bernoulli(rng, 0.3) else 0.0
    angles_rad = angle_rad + bend_rad * np.linspace(0, 1, _TRAJECTORY_POINT_COUNT)
    directions = np.stack([np.cos(angles_rad), np.sin(angles_rad)], axis=1)
    steps_px = directions * length_px / _TRAJECTORY_POINT_COUNT
    return np.asarray(start_px + np.cumsum(steps_px, axis=0))


def paint_streak(
    rng: Generator,
    canvas: Image,
    path_px: Floats,
    thickness_px: float,
    intensity: float,
    is_tapered: bool,
) -> None:
    """Draw the (K, 2) `path_px` on the uint8 `canvas`, fading along it if `is_tapered`."""
    points = np.rint(path_px * 2**_SUBPIXEL_BITS).astype(np.int32)
    if not is_tapered:
        thickness = max(1, round(thickness_px))
        cv2.polylines(canvas, [points], False, intensity, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
        return
    gains = np.linspace(rng.uniform(0.2, 1), rng.uniform(0.2, 1), len(points) - 1)
    for index, gain in enumerate(gains / gains.max()):
        thickness = max(1, round(thickness_px * math.sqrt(gain)))
        segment = points[index : index + 2]
        cv2.polylines(
            canvas, [segment], False, intensity * gain, thickness, cv2.LINE_AA, _SUBPIXEL_BITS
        )


def _paint_drop(
    rng: Generator, canvas: Image, center_px: Floats, radius_px: float, intensity: float
) -> None:
    """Paint a defocused drop: a filled ellipse whose rim may be brighter than its interior."""
    minor_axis_px = 2 * radius_px * rng.uniform(0.5, 1.9)
    major_axis_px = minor_axis_px * rng.uniform(1, 5)
    ellipse = (tuple(center_px), (minor_axis_px, major_axis_px), rng.uniform(0, 180))
    fill_gain = 0.6 if sample_bernoulli(rng, 0.2) else 1
    cv2.ellipse(canvas, ellipse, intensity * fill_gain, cv2.FILLED, cv2.LINE_AA)
    cv2.ellipse(canvas, ellipse, intensity, max(1, round(minor_axis_px / 6)), cv2.LINE_AA)
