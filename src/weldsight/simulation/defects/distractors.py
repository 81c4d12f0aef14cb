"""Hard negatives for crack detection: scratches, plate edges, pen strokes, text and stains.

Each `_paint_*` function paints around `center_px`. `half_axis_px` is the (2,) vector from there
to one end of the distractor.
"""

import math
import string

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats
from weldsight.simulation.defects.cracks import (
    sample_crack_path,
    sample_lens_blur_px,
    sample_width_profile,
)
from weldsight.simulation.defects.layers import (
    BLACK,
    RUST,
    OrientedLayer,
    PaintLayer,
    composite_rgba,
    feather_mask,
    get_pixel_colors,
    sample_texture,
)
from weldsight.simulation.defects.paths import build_ribbon, make_taper, make_unit_vector
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_smooth_curve

# Black, white, red, yellow and blue.
_INK_COLORS = np.array(
    [[20, 20, 25], [240, 240, 235], [210, 30, 30], [235, 210, 50], [30, 50, 160]]
)
_INK_PROBABILITIES = (0.4, 0.25, 0.15, 0.1, 0.1)


def paint_distractor(rng: Generator, image: AnnotatedImage) -> None:
    """Paint one random distractor. It is not annotated."""
    size_px = np.array(image.pixels.shape[1::-1])
    center_px = rng.uniform(0.1, 0.9, 2) * size_px
    direction = make_unit_vector(rng.uniform(0, math.tau))
    half_axis_px = direction * sample_log_uniform(rng, 0.05, 0.3) * size_px.min()
    painters = (
        _paint_scratches,
        _paint_plate_edge,
        _paint_pen_stroke,
        _paint_pen_stroke,
        _paint_text,
        _paint_stain,
    )
    painters[rng.integers(len(painters))](rng, image, center_px, half_axis_px)


def _paint_scratches(
    rng: Generator, image: AnnotatedImage, center_px: Floats, half_axis_px: Floats
) -> None:
    polygons_px = []
    for _ in range(rng.integers(1, 5)):
        shift_px, skew_px = rng.normal(0, [[8], [3]], (2, 2))
        line_px = center_px + shift_px + np.outer(np.linspace(-1, 1, 16), half_axis_px + skew_px)
        half_widths_px = rng.uniform(0.1, 0.8) * make_taper(16, 0.5)
        polygons_px.append(build_ribbon(line_px, half_widths_px, half_widths_px))
    layer = OrientedLayer(image, np.vstack(polygons_px), margin_px=4)
    opacity = rng.uniform(0.3, 0.7) + 0.15 * sample_texture(rng, layer.size, 8)
    color = get_pixel_colors(image, center_px) + 100 if sample_bernoulli(rng, 0.55) else BLACK
    layer.paint(layer.rasterize_polygons(*polygons_px) * opacity, color)
    layer.composite(sample_lens_blur_px(rng))


def _paint_plate_edge(
    rng: Generator, image: AnnotatedImage, center_px: Floats, half_axis_px: Floats
) -> None:
    """Paint a straight gap with a bright edge, long enough to leave most images."""
    half_axis_px = half_axis_px * 0.7 * max(image.pixels.shape) / np.hypot(*half_axis_px)
    line_px = np.array([center_px - half_axis_px, center_px + half_axis_px])
    gap_width_px = sample_log_uniform(rng, 1, 7)
    layer = OrientedLayer(image, line_px, margin_px=gap_width_px + 7)
    modulation = 1 + 0.15 * sample_texture(rng, layer.size, 12)
    edge_mask = layer.rasterize_polygons(build_ribbon(line_px, rng.uniform(1, 3), 0))
    edge_color = get_pixel_colors(image, center_px) + 90
    layer.paint(edge_mask * modulation * rng.uniform(0, 0.6), edge_color)
    gap_mask = layer.rasterize_polygons(build_ribbon(line_px, 0, gap_width_px))
    layer.paint(gap_mask * modulation * rng.uniform(0.45, 0.9), BLACK)
    layer.composite(sample_lens_blur_px(rng))


def _paint_pen_stroke(
    rng: Generator, image: AnnotatedImage, center_px: Floats, half_axis_px: Floats
) -> None:
    """Paint an inspector's marking, which is smooth and of constant width."""
    normal_px = half_axis_px[::-1] * (1, -1)
    positions = np.linspace(-1, 1, 64)
    if sample_bernoulli(rng, 0.3):  # An ellipse.
        angles_rad = positions * math.pi * rng.uniform(0.9, 1)
        ellipse = np.column_stack([np.cos(angles_rad), rng.uniform(0.4, 1) * np.sin(angles_rad)])
        strokes_px = [ellipse @ np.array([half_axis_px, normal_px]) * 0.6]
    elif sample_bernoulli(rng, 0.5):  # An arrow.
        barbs_px = [0.65 * half_axis_px + offset * normal_px for offset in (-0.18, 0.18)]
        starts_px = (-half_axis_px, *barbs_px)
        strokes_px = [np.array([start_px, half_axis_px]) * 0.6 for start_px in starts_px]
    else:  # A line.
        deviation = 0.08 * sample_smooth_curve(rng, len(positions), 3)
        strokes_px = [np.outer(positions, half_axis_px) + np.outer(deviation, normal_px)]
    half_width_px = sample_log_uniform(rng, 1, 3.5)
    polygons_px = [
        build_ribbon(center_px + stroke_px, half_width_px, half_width_px)
        for stroke_px in strokes_px
    ]
    layer = OrientedLayer(image, np.vstack(polygons_px), margin_px=4)
    layer.paint(*_sample_ink(rng, layer.rasterize_polygons(*polygons_px)))
    layer.composite(sample_lens_blur_px(rng))


def _paint_text(
    rng: Generator, image: AnnotatedImage, center_px: Floats, half_axis_px: Floats
) -> None:
    text = "".join(rng.choice(list(string.ascii_letters + string.digits), rng.integers(2, 8)))
    font = int(rng.integers(8))
    font_scale = sample_log_uniform(rng, 0.5, 1.8)
    thickness = int(rng.integers(1, 4))
    (width, height), descent = cv2.getTextSize(text, font, font_scale, thickness)
    glyphs = np.zeros((height + descent + 8, width + 8), np.uint8)
    cv2.putText(glyphs, text, (4, height + 4), font, font_scale, 255, thickness, cv2.LINE_AA)
    layer = PaintLayer(glyphs.shape)
    layer.paint(*_sample_ink(rng, glyphs.astype(np.float32) / 255))

    cos, sin = half_axis_px / np.hypot(*half_axis_px)
    rotation = np.array([[cos, -sin], [sin, cos]])
    origin_px = center_px - rotation @ (width, height) / 2
    rgba = layer.render_rgba(sample_lens_blur_px(rng))
    composite_rgba(image, rgba, np.column_stack([rotation, origin_px]))


def _paint_stain(
    rng: Generator, image: AnnotatedImage, center_px: Floats, half_axis_px: Floats
) -> None:
    """Paint the stain that can surround a crack, without the crack."""
    roughness = 0.05
    path_px = sample_crack_path(rng, center_px - half_axis_px, center_px + half_axis_px, roughness)
    feather_radius_px = rng.uniform(7, 16)
    max_half_width_px = feather_radius_px * rng.uniform(0.3, 1)
    half_widths_px = max_half_width_px * sample_width_profile(rng, len(path_px), roughness)
    polygon_px = build_ribbon(path_px, half_widths_px, half_widths_px)
    layer = OrientedLayer(image, polygon_px, margin_px=feather_radius_px + 3)
    mean_opacity = rng.uniform(0.25, 0.6)
    opacity = mean_opacity * (1 + 0.25 * sample_texture(rng, layer.size, rng.uniform(3, 15)))
    mask = feather_mask(layer.rasterize_polygons(polygon_px), feather_radius_px)
    layer.paint(mask * opacity, RUST * rng.random())
    layer.composite(sample_lens_blur_px(rng))


def _sample_ink(rng: Generator, mask: Floats) -> tuple[Floats, Floats]:
    """Return the per-pixel opacity and the RGB of grainy ink inside `mask`."""
    noise = rng.uniform(0, 0.3) * sample_texture(rng, (mask.shape[1], mask.shape[0]), 2)
    color = rng.choice(_INK_COLORS, p=_INK_PROBABILITIES)
    return mask * (rng.uniform(0.6, 1) + noise), color
