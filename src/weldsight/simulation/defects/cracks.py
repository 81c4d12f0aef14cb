"""Rendering of cracks."""

import math

import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats
from weldsight.simulation.defects.layers import (
    BLACK,
    RUST,
    OrientedLayer,
    feather_mask,
    get_pixel_colors,
    sample_texture,
)
from weldsight.simulation.defects.paths import (
    annotate_path,
    build_ribbon,
    make_taper,
    make_unit_vector,
)
from weldsight.simulation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_sign,
    sample_smooth_curve,
)

_PATH_STEP_PX = 1.5
_DYE_PENETRANT = np.array([175.0, 50.0, 70.0])  # RGB


def paint_crack(rng: Generator, image: AnnotatedImage, start_px: Floats, end_px: Floats) -> None:
    """Paint a random crack between two points, and annotate the part that is inside `image`."""
    length_px = math.dist(start_px, end_px)
    width_px, roughness = sample_crack_shape(rng, length_px)
    path_px = sample_crack_path(rng, start_px, end_px, roughness)
    paint_crack_path(rng, image, path_px, length_px, width_px, roughness)


def sample_crack_shape(rng: Generator, length_px: float) -> tuple[float, float]:
    """Return a random width in pixels and a roughness for a crack of `length_px`."""
    if sample_bernoulli(rng, 0.3):
        width_px = min(sample_log_uniform(rng, 5, 20), 2 + length_px / 14)
    else:
        width_px = sample_log_uniform(rng, 1, min(6, 2.5 + length_px / 70))
    roughness = rng.uniform(0.04, 0.1) if sample_bernoulli(rng, 0.25) else rng.uniform(0.1, 0.3)
    return width_px, roughness


def sample_crack_path(rng: Generator, start_px: Floats, end_px: Floats, roughness: float) -> Floats:
    """Return a dense (K, 2) fractal path between two points.

    It is a smooth arc plus straight facets at several scales, whose slope is about `roughness`.
    """
    # Points are complex numbers. Deviations are real along the chord and imaginary across it.
    chord_px = complex(*(end_px - start_px))
    length_px = max(abs(chord_px), 1)
    count = max(8, int(length_px / _PATH_STEP_PX))
    fractions = np.linspace(0, 1, count)
    deviation_px = 1j * length_px * 0.018 * sample_smooth_curve(rng, count, rng.uniform(2, 6))
    if sample_bernoulli(rng, 0.35):  # The crack curves around a pipe or a corner.
        deviation_px += 1j * length_px * rng.uniform(-0.13, 0.13) * make_taper(count, 1)

    facet_px = sample_log_uniform(rng, 3, 9)
    max_facet_px = min(length_px / 3, sample_log_uniform(rng, 20, 120))
    while facet_px < max_facet_px:
        knot_count = int(length_px / facet_px) + 2
        sigma_px = roughness * 1.5 * facet_px**0.8
        offsets_px = rng.normal(0, sigma_px, (knot_count, 2)) @ np.array([0.5, 1j])
        knot_fractions = np.sort(rng.random(knot_count))
        deviation_px = deviation_px + np.interp(fractions, knot_fractions, offsets_px)
        facet_px *= 2.3

    trend_px = deviation_px[0] + fractions * (deviation_px[-1] - deviation_px[0])
    path_px = complex(*start_px) + chord_px * (fractions + (deviation_px - trend_px) / length_px)
    return np.column_stack([path_px.real, path_px.imag])


def sample_width_profile(rng: Generator, count: int, roughness: float) -> Floats:
    """Return the (count,) relative width along a crack, with a maximum of about 1."""
    log_width = rng.uniform(0.15, 0.45) * sample_smooth_curve(rng, count, 3 + count / 35)
    log_width += (0.08 + roughness) * sample_smooth_curve(rng, count, count / 5)
    profile = make_taper(count, rng.uniform(0.15, 0.7)) * np.exp(log_width).clip(0, 1.6)
    if sample_bernoulli(rng, 0.35):  # The crack opened from one end.
        profile *= np.linspace(1.15, 0.25, count)[:: sample_sign(rng)]
    return np.asarray(0.85 * profile)


def sample_lens_blur_px(rng: Generator) -> float:
    """Return a random Gaussian sigma for compositing a thin line."""
    return sample_log_uniform(rng, 0.4, 1.4)


def paint_crack_path(
    rng: Generator,
    image: AnnotatedImage,
    path_px: Floats,
    length_px: float,
    width_px: float,
    roughness: float,
    min_width_px: float = 0,
) -> None:
    """Paint and annotate a crack along the dense (K, 2) `path_px`, whose chord is `length_px`."""
    path_colors = get_pixel_colors(image, path_px)
    surface_color = path_colors.mean(0)
    # Widen the crack on dark or textured metal: an annotated but invisible crack would train the
    # detector to raise false alarms.
    clutter = (np.abs(np.diff(path_colors[:, 1])).mean() + 3) / (surface_color[1] + 10)
    width_px = max(width_px, min(18 * clutter, 4.5))
    width_profile = sample_width_profile(rng, len(path_px), roughness)
    widths_px = np.maximum(width_px * width_profile, min_width_px)
    # Real annotations are 12 to 23 px wide, and looser around long cracks.
    outline_radius_px = 0.4 * widths_px.max() + (4.5 + length_px / 80) * rng.uniform(0.85, 1.2)

    polygons_px = _sample_open_segments(rng, path_px, widths_px, roughness)
    for _ in range(rng.poisson(roughness * length_px / 35)):
        polygons_px.append(_sample_branch(rng, path_px, widths_px, outline_radius_px))
    stain_radius_px = rng.uniform(3, 9) + width_px / 3
    layer = OrientedLayer(image, np.vstack(polygons_px), stain_radius_px + 3)
    mask = layer.rasterize_polygons(*polygons_px)
    fine_noise = sample_texture(rng, layer.size, rng.uniform(1.5, 3) + width_px / 5)
    coarse_noise = sample_texture(rng, layer.size, rng.uniform(8, 35))

    # The surroundings. `proximity` is about 1 on the crack.
    proximity = feather_mask(mask, stain_radius_px) * (1 + stain_radius_px / (width_px + 1))
    if sample_bernoulli(rng, 0.4):  # The two sides are offset in height, so their shading differs.
        shading = proximity - np.roll(proximity, sample_sign(rng) * 2, axis=0)
        modulation = 1 + 0.3 * coarse_noise + 0.2 * fine_noise
        shading *= stain_radius_px * rng.uniform(0.1, 0.3) * modulation
        layer.paint(0.7 * shading, surface_color * 1.4 + 40)
        layer.paint(-shading, BLACK)
    is_dyed = sample_bernoulli(rng, 0.05)
    if is_dyed or sample_bernoulli(rng, 0.45):
        stain_color = _DYE_PENETRANT if is_dyed else _sample_stain_color(rng, surface_color)
        modulation = 0.5 + 0.25 * coarse_noise + 0.12 * fine_noise
        layer.paint(np.minimum(proximity * rng.uniform(0.4, 1.2) * modulation, 0.7), stain_color)
    is_dark_surface = surface_color.mean() < 60  # Only the bright edges are visible there.
    if is_dark_surface or sample_bernoulli(rng, 0.65):
        modulation = 0.55 + 0.3 * fine_noise - 0.3 * coarse_noise
        edges = _sample_bright_edges(rng, mask, width_px) * modulation
        edge_opacity = rng.uniform(0.7 if is_dark_surface else 0.35, 1.4)
        layer.paint(edges * edge_opacity, surface_color * 1.5 + 70)

    # The interior.
    if is_dyed:
        interior_color = _DYE_PENETRANT * rng.uniform(0.25, 0.7)
    else:
        interior_color = _sample_interior_color(rng, surface_color, width_px)
    opacity = rng.uniform(min(0.45 + 2 * clutter + width_px / 25, 0.9), 1.15)
    opacity_noise = rng.uniform(0.04, 0.2) * (fine_noise + coarse_noise)
    layer.paint(mask * (opacity + opacity_noise), interior_color)
    if width_px > 5 and sample_bernoulli(rng, 0.7):  # The far fracture surface is visible.
        shift_px = sample_sign(rng) * int(width_px * rng.uniform(0.3, 0.6))
        wall_mask = np.roll(1 - mask, shift_px, axis=0)
        wall_opacity = (0.3 + 0.25 * fine_noise + 0.2 * coarse_noise) * (wall_mask + 0.25)
        wall_color = RUST if sample_bernoulli(rng, 0.3) else surface_color * 1.2
        layer.paint(mask * wall_opacity, wall_color)

    layer.composite(sample_lens_blur_px(rng) * (1 if clutter < 0.08 and width_px > 2 else 0.6))
    annotate_path(image, "crack", path_px, outline_radius_px)


def _sample_stain_color(rng: Generator, surface_color: Floats) -> Floats:
    """Return the RGB of rust or of darkened metal."""
    return RUST * rng.uniform(0.5, 1.2) if sample_bernoulli(rng, 0.4) else surface_color * 0.3


def _sample_interior_color(rng: Generator, surface_color: Floats, width_px: float) -> Floats:
    """Return a dark RGB or, rarely, that of bright metal exposed under paint or mill scale."""
    if width_px < 5 and surface_color.mean() < 140 and sample_bernoulli(rng, 0.07):
        return surface_color + rng.uniform(70, 130)
    shadow_color = surface_color * rng.uniform(0.02, 0.2)
    return np.asarray(shadow_color + RUST * rng.uniform(0, 0.25) * sample_bernoulli(rng, 0.3))


def _sample_open_segments(
    rng: Generator, path_px: Floats, widths_px: Floats, roughness: float
) -> list[Floats]:
    """Return a polygon for each open segment of a crack. Intact ligaments separate them."""
    count = len(path_px)
    ligament_count = rng.poisson(count / 70) * sample_bernoulli(rng, 0.4)
    ligament_indices = np.sort(rng.integers(3, count - 3, ligament_count))
    half_widths_px = widths_px / 2 * (1 + roughness * rng.standard_normal((2, count)))
    starts, stops = [0, *(ligament_indices + 1)], [*(ligament_indices - 1), count]
    polygons_px = []
    for start, stop in zip(starts, stops, strict=True):
        if stop - start > 1:
            left_px, right_px = half_widths_px[:, start:stop] * make_taper(stop - start, 0.15)
            polygons_px.append(build_ribbon(path_px[start:stop], left_px, right_px))
    return polygons_px


def _sample_branch(
    rng: Generator, path_px: Floats, widths_px: Floats, outline_radius_px: float
) -> Floats:
    """Return the polygon of a side branch that stays roughly inside the crack's outline."""
    index = rng.integers(len(path_px) // 6, len(path_px) * 5 // 6)
    dx, dy = (path_px[-1] - path_px[0]) * sample_sign(rng)
    branch_angle_rad = rng.uniform(0.3, 1.1)
    direction = make_unit_vector(math.atan2(dy, dx) + sample_sign(rng) * branch_angle_rad)
    length_px = outline_radius_px * rng.uniform(0.7, 1.3) / math.sin(branch_angle_rad)
    start_px = path_px[index]
    branch_px = sample_crack_path(rng, start_px, start_px + length_px * direction, roughness=0.2)
    half_widths_px = np.linspace(min(0.3 * widths_px[index], 2), 0, len(branch_px))
    return build_ribbon(branch_px, half_widths_px, half_widths_px)


def _sample_bright_edges(rng: Generator, mask: Floats, width_px: float) -> Floats:
    """Return a mask of the edge that faces the light or, for a flaking crack, of both edges."""
    edge_width_px = 1 + int(rng.uniform(0.5, 2) + width_px / 6)
    if sample_bernoulli(rng, 0.25):
        return np.minimum(3 * feather_mask(mask, 2 * edge_width_px), 1) * (1 - mask)
    return np.roll(mask, sample_sign(rng) * edge_width_px, axis=0) * (1 - mask)
