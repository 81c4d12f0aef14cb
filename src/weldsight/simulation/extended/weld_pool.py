"""A bright weld pool in view, with spatter that radiates from it."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Size
from weldsight.simulation.arc_effects import paint_streak, sample_trajectory
from weldsight.simulation.sampling import (
    make_gaussian_window,
    sample_bernoulli,
    sample_log_uniform,
    sample_smooth_field,
)


def sample_pool_spatter(rng: Generator, size: Size) -> Floats:
    """Return the (H, W) intensity of a pool and a fan of streaks, which may cross the frame."""
    width, height = size
    scale_px = math.sqrt(width * height)
    pool_x = rng.uniform(0.1, 0.9)
    pool_y = rng.random() if sample_bernoulli(rng, 0.35) else rng.integers(2) + rng.normal(0, 0.15)
    pool_px = np.array([pool_x * width, pool_y * height])
    typical_thickness_px = scale_px * sample_log_uniform(rng, 0.0012, 0.01)
    canvas = np.zeros((height, width), np.uint8)
    intensities = rng.uniform(rng.uniform(15, 120), 350, int(sample_log_uniform(rng, 5, 110)))
    max_length_px = scale_px * rng.uniform(0.25, 0.95)
    is_tapered = sample_bernoulli(rng, 0.6)
    for intensity in np.sort(intensities).clip(max=255):
        angle_rad = rng.uniform(-math.pi, math.pi)
        direction = np.array([math.cos(angle_rad), math.sin(angle_rad)])
        start_px = pool_px + direction * scale_px * sample_log_uniform(rng, 0.02, 0.6)
        path_px = sample_trajectory(rng, start_px, angle_rad, max_length_px * rng.uniform(0.1, 1))
        thickness_px = typical_thickness_px * sample_log_uniform(rng, 0.45, 2)
        paint_streak(rng, canvas, path_px, thickness_px, intensity, is_tapered)
    blur_sigma_px = max(0.5, typical_thickness_px * sample_log_uniform(rng, 0.1, 0.6))
    spatter = cv2.GaussianBlur(canvas, (0, 0), blur_sigma_px).astype(np.float32)
    if sample_bernoulli(rng, 0.4):  # Tumbling drops flicker, and smoke hides parts of them.
        knot_count = int(sample_log_uniform(rng, 10, 150))
        flicker = sample_smooth_field(rng, size, (knot_count, knot_count))
        spatter *= cv2.exp(rng.uniform(0.1, 0.4) * flicker)

    radius_px = scale_px * sample_log_uniform(rng, 0.012, 0.06)
    spatter += np.outer(
        make_gaussian_window(height, pool_y, radius_px / height) * rng.uniform(150, 900),
        make_gaussian_window(width, pool_x, radius_px * rng.uniform(0.6, 1.6) / width),
    )
    return spatter
