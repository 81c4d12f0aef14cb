"""Rendering of lack of fusion: a bead edge that overlaps the plate without fusing to it."""

import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats
from weldsight.simulation.defects.layers import (
    BLACK,
    OrientedLayer,
    feather_mask,
    get_pixel_colors,
    sample_texture,
)
from weldsight.simulation.defects.paths import (
    annotate_path,
    build_ribbon,
    compute_left_normals,
    make_taper,
)
from weldsight.simulation.sampling import sample_log_uniform, sample_smooth_curve


def paint_lack_of_fusion(rng: Generator, image: AnnotatedImage, toe_px: Floats) -> None:
    """Paint and annotate lack of fusion along a (K, 2) polyline with the bead on its left."""
    paint_lack_of_fusion_path(rng, image, _sample_wavy_path(rng, toe_px), taper_exponent=0.5)


def paint_lack_of_fusion_path(
    rng: Generator, image: AnnotatedImage, path_px: Floats, taper_exponent: float
) -> None:
    """Paint and annotate lack of fusion exactly on a dense (K, 2) path with the bead on its left.

    A smaller `taper_exponent` gives blunter ends.
    """
    count = len(path_px)
    slit_width_px = sample_log_uniform(rng, 2.5, 7)
    overhang_px = slit_width_px + rng.uniform(3, 8)
    width_noise = np.exp(0.2 * sample_smooth_curve(rng, count, 2 + count / 25))
    profile = make_taper(count, taper_exponent) * width_noise
    layer = OrientedLayer(image, path_px, margin_px=2 * overhang_px + 4)
    surface_color = get_pixel_colors(image, path_px).mean(0)
    texture = sample_texture(rng, layer.size, rng.uniform(3, 8))

    def rasterize_band(left_px: Floats | float, right_px: Floats | float) -> Floats:
        return layer.rasterize_polygons(build_ribbon(path_px, left_px, right_px))

    # The bead's edge has a highlight, and darkens where it curves under.
    highlight = feather_mask(rasterize_band(overhang_px * profile, -0.4 * overhang_px * profile), 4)
    layer.paint(highlight * rng.uniform(0.15, 0.55) * (1 + 0.3 * texture), surface_color * 1.5 + 50)
    underside = feather_mask(rasterize_band(0.3 * overhang_px * profile, 0), 2)
    layer.paint(underside * rng.uniform(0.2, 0.45), BLACK)
    # The shadow is sharp at the overhang and fades out over the plate.
    plate = rasterize_band(0, 2 * overhang_px * make_taper(count, 0.3))
    shadow = rasterize_band(slit_width_px * profile, overhang_px * profile)
    layer.paint(plate * feather_mask(shadow, overhang_px) * rng.uniform(0.55, 0.95), BLACK)
    slit = rasterize_band(0, slit_width_px * profile)
    layer.paint(slit * (rng.uniform(0.75, 0.95) + 0.05 * texture), surface_color * 0.08)

    layer.composite(sample_log_uniform(rng, 0.5, 1.2))
    annotate_path(image, "lack_of_fusion", path_px, overhang_px + 2)


def _sample_wavy_path(rng: Generator, toe_px: Floats) -> Floats:
    """Resample `toe_px` at about 2 px, and add the small bulges of overflowing metal."""
    arc_lengths_px = np.append(0, np.hypot(*np.diff(toe_px, axis=0).T).cumsum())
    length_px = arc_lengths_px[-1]
    samples_px = np.linspace(0, length_px, max(8, int(length_px / 2)))
    path_px = np.column_stack([np.interp(samples_px, arc_lengths_px, axis) for axis in toe_px.T])
    offsets_px = rng.uniform(0.3, 1.5) * sample_smooth_curve(rng, len(path_px), length_px / 30)
    return np.asarray(path_px + compute_left_normals(path_px) * offsets_px[:, None])
