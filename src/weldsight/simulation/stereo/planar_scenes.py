"""Rectified stereo pairs of overlapping, slanted or curved textured layers, with true disparity.

They are used to train and test the dense matcher.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image, Mask, Size
from weldsight.simulation.defects.scenes import simulate_weld
from weldsight.simulation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_smooth_field,
    sample_white_noise,
)

_SUPERSAMPLING = 2  # Rendering at a higher resolution makes edges and texture alias realistically.
_WELD_TEXTURE_COUNT = 12


@dataclass(frozen=True, eq=False)
class PlanarStereoPair:
    """A rectified pair and its ground truth, all of shape (H, W)."""

    left: Image  # uint8
    right: Image
    disparity_px: Floats  # For each left pixel.
    covisible: Mask  # The left pixels that are also visible in the right image.


def simulate_planes(
    rng: Generator,
    size: Size,
    max_disparity_px: float,
    *,
    layer_count: int = 8,
    glare: bool = False,
) -> PlanarStereoPair:
    """Render a background and `layer_count` layers, with disparities up to about the maximum.

    The two images differ in blur, gain, gamma and noise, as those of two low-cost cameras do.
    """
    # Until the views are captured, all lengths are in supersampled pixels.
    render_size = width, height = size[0] * _SUPERSAMPLING, size[1] * _SUPERSAMPLING
    max_disparity = max_disparity_px * _SUPERSAMPLING
    x, y = _make_pixel_grid(render_size)
    views = np.zeros((2, height, width), np.float32)
    z_buffers = np.full((2, height, width), -np.inf, np.float32)  # They hold disparities.
    left_rows = y + rng.laplace(0, 0.3) * _SUPERSAMPLING  # A residual rectification error.

    for layer_index in range(layer_count + 1):
        is_background = layer_index == 0
        center = (np.full(2, 0.5) if is_background else rng.uniform(0, 1, 2)) * render_size
        left_disparity = _sample_disparity(rng, x, y, center, max_disparity, is_background)
        right_disparity: Image = left_disparity
        for _ in range(3):  # Invert the disparity map by fixed-point iteration.
            right_disparity = cv2.remap(
                left_disparity,
                x + right_disparity,
                y,
                cv2.INTER_NEAREST,
                borderMode=cv2.BORDER_REPLICATE,
            )

        # The texture and the mask are defined in the right image, and warped to the left.
        right_texture = _sample_texture(rng, render_size)
        if is_background:
            right_mask = np.ones((height, width), np.uint8)
        else:
            right_mask = _sample_layer_mask(rng, render_size, center)
        left_texture, left_mask = (
            cv2.remap(
                image,
                x - left_disparity,
                left_rows,
                cv2.INTER_LINEAR,
                borderMode=cv2.BORDER_REFLECT,
            )
            for image in (right_texture, right_mask)
        )
        if sample_bernoulli(rng, 0.4):  # View-dependent reflections.
            knot_count = int(sample_log_uniform(rng, 6, 60))
            amplitude = sample_log_uniform(rng, 0.005, 0.08)
            reflections = sample_smooth_field(rng, render_size, (knot_count, knot_count))
            right_texture *= 1 + amplitude * reflections

        layers = (
            (left_texture, left_mask, left_disparity),
            (right_texture, right_mask, right_disparity),
        )
        disparity_limit = np.inf if is_background else max_disparity
        for view, z_buffer, (texture, mask, disparity) in zip(
            views, z_buffers, layers, strict=True
        ):
            is_in_front = (mask > 0) & (disparity > z_buffer) & (disparity < disparity_limit)
            np.copyto(view, texture, where=is_in_front)
            np.copyto(z_buffer, disparity, where=is_in_front)

    left_px, right_px = z_buffers[:, ::_SUPERSAMPLING, ::_SUPERSAMPLING] / _SUPERSAMPLING
    blur_sigma_px = sample_log_uniform(rng, 0.12, 0.8)
    noise_sigma = sample_log_uniform(rng, 0.15, 2.0)
    left, right = (
        _capture_image(rng, view, size, blur_sigma_px, noise_sigma, glare=glare) for view in views
    )
    return PlanarStereoPair(left, right, left_px, _find_covisible_pixels(left_px, right_px))


def simulate_slanted_plane(
    rng: Generator, size: Size, offset_px: float, slope: float
) -> PlanarStereoPair:
    """Render one well-textured plane with a disparity of offset_px + slope * (x + y / 2)."""
    render_size = size[0] * _SUPERSAMPLING, size[1] * _SUPERSAMPLING
    x, y = _make_pixel_grid(render_size)
    disparity = offset_px * _SUPERSAMPLING + slope * (x + y / 2)
    noise = sample_white_noise(rng, render_size)
    texture = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.6, 1.5) * _SUPERSAMPLING)
    right_view = 0.45 + 0.1 * texture / float(texture.std())
    left_view = cv2.remap(
        right_view, x - disparity, y, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT
    )
    left, right = (
        _capture_image(rng, view, size, blur_sigma_px=0.2, noise_sigma=1, glare=False)
        for view in (left_view, right_view)
    )
    disparity_px = cv2.resize(disparity, size, interpolation=cv2.INTER_AREA) / _SUPERSAMPLING
    return PlanarStereoPair(left, right, disparity_px, covisible=np.arange(size[0]) >= disparity_px)


def _make_pixel_grid(size: Size) -> tuple[Floats, Floats]:
    x, y = np.meshgrid(np.arange(size[0], dtype=np.float32), np.arange(size[1], dtype=np.float32))
    return x, y


def _sample_disparity(
    rng: Generator, x: Floats, y: Floats, center: Floats, max_disparity: float, is_background: bool
) -> Floats:
    """Return the left disparity map of a slanted plane, which is sometimes curved."""
    height, width = x.shape
    slope_sigmas = (0.02, 0.04) if is_background else (0.06, 0.12)
    slope_x, slope_y = rng.normal(0, slope_sigmas).clip(-0.3, 0.3)
    disparity = np.asarray(slope_x * (x - center[0]) + slope_y * (y - center[1]), np.float32)
    disparity += max_disparity * (
        rng.uniform(0.1, 0.35) if is_background else rng.uniform(0.2, 0.9)
    )
    if sample_bernoulli(rng, 0.4):
        knot_count = int(sample_log_uniform(rng, 4, 24))
        amplitude = rng.uniform(0, 0.06) * height / knot_count
        disparity += amplitude * sample_smooth_field(rng, (width, height), (knot_count, knot_count))
    return disparity


def _find_covisible_pixels(left_disparity_px: Floats, right_disparity_px: Floats) -> Mask:
    """Return the left pixels that pass a left-right consistency check."""
    width = left_disparity_px.shape[1]
    right_columns = np.rint(np.arange(width) - left_disparity_px).astype(int)
    matched_px = np.take_along_axis(right_disparity_px, right_columns.clip(0, width - 1), axis=1)
    is_in_image = (right_columns >= 0) & (right_columns < width)
    return np.asarray(is_in_image & (abs(matched_px - left_disparity_px) < 1))


def _capture_image(
    rng: Generator,
    radiance: Image,
    size: Size,
    blur_sigma_px: float,
    noise_sigma: float,
    *,
    glare: bool,
) -> Image:
    """Convert supersampled `radiance`, nominally from 0 to 1, to a uint8 image of `size`."""
    sigma = _SUPERSAMPLING * blur_sigma_px * rng.uniform(0.85, 1.15)
    radiance = cv2.GaussianBlur(radiance, (0, 0), sigma)
    radiance = cv2.resize(radiance, size, interpolation=cv2.INTER_AREA)
    if glare:
        strength = rng.uniform(0.1, 0.5)
        radiance = radiance + strength * np.maximum(sample_smooth_field(rng, size, (6, 4)), 0) ** 2
    log_gain_sigma = 0.35 if glare else 0.08
    gamma = float(np.exp(rng.normal(0, log_gain_sigma / 2)))
    values = radiance.clip(0) ** gamma * np.exp(rng.normal(0, log_gain_sigma))
    noise = noise_sigma * sample_white_noise(rng, size)
    return np.asarray(np.rint(255 * values + noise).clip(0, 255), np.uint8)


def _sample_texture(rng: Generator, size: Size) -> Floats:
    """Return a weld image, or a texture from nearly blank to rough, with lines or stripes."""
    if sample_bernoulli(rng, 0.2):
        weld = _get_weld_texture(int(rng.integers(_WELD_TEXTURE_COUNT)))
        zoom = rng.uniform(1, 2.5)
        transform = cv2.getRotationMatrix2D((160, 120), rng.uniform(0, 360), zoom)
        warped = cv2.warpAffine(weld, transform, size, borderMode=cv2.BORDER_REFLECT)
        return np.asarray(warped, np.float32)

    noise = np.zeros((2, 2), np.float32)
    persistence = rng.uniform(0.6, 1.15)
    aspect_ratio = sample_log_uniform(rng, 0.25, 4) if sample_bernoulli(rng, 0.3) else 1
    for octave in range(6):
        cell_px = 2 ** (6 - octave)
        grid_size = (
            max(2, int(size[0] / cell_px / max(aspect_ratio, 1))),
            max(2, int(size[1] / cell_px * min(aspect_ratio, 1))),
        )
        upsampled = np.asarray(cv2.resize(noise, grid_size), np.float32)
        noise = upsampled + persistence**octave * sample_white_noise(rng, grid_size)
    noise_gain = sample_log_uniform(rng, 0.008, 0.25) / float(noise.std())
    noise = np.asarray(cv2.resize(noise, size), np.float32) * noise_gain

    lines = np.zeros_like(noise)
    for _ in range(int(sample_log_uniform(rng, 1, 150)) - 1):
        start = rng.uniform(0, 1, 2) * size
        end = start + rng.normal(0, sample_log_uniform(rng, 3, 150), 2)
        thickness = int(sample_log_uniform(rng, 1, 40))
        log_gain = rng.normal(0, 0.35)
        cv2.line(lines, start.astype(int).tolist(), end.astype(int).tolist(), [log_gain], thickness)
    if sample_bernoulli(rng, 0.1):  # A periodic pattern, which makes matches ambiguous.
        x = np.arange(size[0], dtype=np.float32)
        lines += rng.uniform(0, 0.2) * np.sin(x / rng.uniform(2, 8))
    shading = 0.12 * sample_smooth_field(rng, size, (4, 3))
    return np.asarray(rng.uniform(0.08, 0.6) * np.exp(noise + lines + shading), np.float32)


@cache
def _get_weld_texture(index: int) -> Floats:
    image = simulate_weld(np.random.default_rng([index, 5]), (320, 240))
    return cv2.cvtColor(image.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32) / 255


def _sample_layer_mask(rng: Generator, size: Size, center: Floats) -> Image:
    """Return a uint8 mask of a few parallel bars, or of a star-shaped polygon."""
    mask = np.zeros(size[::-1], np.uint8)
    radius = size[1] * sample_log_uniform(rng, 0.1, 0.6)
    if sample_bernoulli(rng, 0.3):
        half_axis = rng.normal(0, (radius, 2 * radius))
        for _ in range(rng.integers(1, 5)):
            bar_center = center + rng.normal(0, radius / 2, 2)
            start, end = np.array([bar_center - half_axis, bar_center + half_axis]).astype(int)
            cv2.line(mask, start.tolist(), end.tolist(), [1], int(sample_log_uniform(rng, 4, 30)))
        return mask
    vertex_count = int(sample_log_uniform(rng, 4, 24))
    jittered_indices = np.arange(vertex_count) + rng.uniform(0, 1, vertex_count)
    angles_rad = jittered_indices * 2 * np.pi / vertex_count
    relative_radii = rng.uniform(0.5, 1.2, (vertex_count, 1))
    offsets = np.c_[np.cos(angles_rad), np.sin(angles_rad)] * relative_radii
    return cv2.fillPoly(mask, [(center + radius * offsets).astype(np.int32)], [1])
