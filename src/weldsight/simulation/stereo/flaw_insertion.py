"""Insertion of flaws with exact dimensions into a weld's height map and texture image.

The painters' origin is the image's outer corner, and the surface's origin is the center of the
first texel. Coordinates are therefore shifted by 0.5 px between them.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats
from weldsight.geometry.transforms import normalize_vectors
from weldsight.simulation.defects.beads import BeadPath
from weldsight.simulation.defects.cracks import (
    paint_crack_path,
    sample_crack_path,
    sample_crack_shape,
)
from weldsight.simulation.defects.lack_of_fusion import paint_lack_of_fusion_path
from weldsight.simulation.defects.layers import sample_texture
from weldsight.simulation.defects.pores import shade_pores
from weldsight.simulation.defects.spatter import shade_spatter
from weldsight.simulation.defects.spots import SpotBatch
from weldsight.simulation.sampling import sample_log_uniform
from weldsight.simulation.stereo.flaws import FlawTruth
from weldsight.simulation.stereo.surfaces import TEXEL_MM, HeightMapSurface

_SMOOTHING_LENGTH_MM = 1.0  # A true length is measured on a center line averaged over this.
_MIN_CRACK_WIDTH_MM = 0.11  # Keeps a crack visible up to both tips.
_MAX_RIM_SOFTNESS_MM = 0.12  # Width of the painted transition at a pore's rim.
_SPATTER_HEIGHT_RATIO = 0.35  # Height over diameter.
_DIFFERENCE_STEP_PX = 0.01  # For the surface's tangents.


def insert_round_flaw(
    rng: Generator,
    surface: HeightMapSurface,
    image: AnnotatedImage,
    center_px: Floats,
    diameter_mm: float,
    depth_mm: float | None,
) -> FlawTruth:
    """Insert a pore of `depth_mm` or, if that is None, a spatter drop.

    The rim is a circle of `diameter_mm` when viewed along the surface normal.
    """
    radius_px = diameter_mm / 2 / TEXEL_MM
    extent = math.ceil(1.3 * radius_px + 3)
    offsets = np.mgrid[-extent : extent + 1, -extent : extent + 1].reshape(2, -1).T
    texels_px = offsets[np.hypot(*offsets.T) <= extent] + center_px.round().astype(int)
    texel_indices = texels_px[:, 1], texels_px[:, 0]

    def build_design_matrix(points_px: Floats) -> Floats:
        x, y = (points_px - center_px).T
        return np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])

    # Depth is measured from a quadric fit, which is the bead without its ripples.
    quadric = np.linalg.lstsq(build_design_matrix(texels_px), surface.height_mm[texel_indices])[0]

    def evaluate_quadric(points_px: Floats) -> Floats:
        return np.asarray(build_design_matrix(points_px) @ quadric)

    stencil_px = center_px + _DIFFERENCE_STEP_PX * np.array([(0, 0), (1, 0), (0, 1)])
    center_mm, *neighbors_mm = surface.compute_points_mm(stencil_px, evaluate_quadric(stencil_px))
    tangents_mm = (neighbors_mm - center_mm) / _DIFFERENCE_STEP_PX
    # This matrix maps the unit circle to the ellipse of texels that is the rim in 3D.
    inverse_metric = np.linalg.inv(tangents_mm @ tangents_mm.T)
    rim_from_circle = np.linalg.cholesky(inverse_metric) * diameter_mm / 2
    radius = np.linalg.norm((texels_px - center_px) @ np.linalg.inv(rim_from_circle).T, axis=1)
    profile = np.maximum(1 - radius**2, 0) ** rng.uniform(0.5, 1)

    normal = normalize_vectors(np.cross(*tangents_mm))
    height_axis = surface.compute_points_mm(center_px[None], quadric[:1] + 1)[0] - center_mm
    normal_offset_mm = _SPATTER_HEIGHT_RATIO * diameter_mm if depth_mm is None else -depth_mm
    height_offset_mm = normal_offset_mm / (normal @ height_axis)
    ripples_mm = surface.height_mm[texel_indices] - evaluate_quadric(texels_px)
    flattening = np.clip(3 * (1 - radius), 0, 1)
    surface.height_mm[texel_indices] += height_offset_mm * profile - ripples_mm * flattening

    label = "spatter" if depth_mm is None else "pore"
    _paint_round_flaw(rng, image, label, center_px + 0.5, rim_from_circle, radius_px)
    angles_rad = np.linspace(0, math.tau, 48, endpoint=False)
    circle = np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
    rim_px = center_px + circle @ rim_from_circle.T
    rim_mm = surface.compute_points_mm(rim_px, evaluate_quadric(rim_px))
    return FlawTruth(
        label,
        point_mm=center_mm,
        path_mm=rim_mm,
        outline_mm=center_mm + (rim_mm - center_mm) * (1.1 + 1 / radius_px),
        diameter_mm=diameter_mm,
        depth_mm=depth_mm,
    )


def insert_crack(
    rng: Generator,
    surface: HeightMapSurface,
    image: AnnotatedImage,
    center_px: Floats,
    length_mm: float,
    angle_rad: float,
) -> FlawTruth:
    """Paint a crack whose length along the surface is `length_mm`. It has no depth."""
    length_px = length_mm / TEXEL_MM
    half_chord_px = length_px / 2 * np.array([math.cos(angle_rad), math.sin(angle_rad)])
    width_px, roughness = sample_crack_shape(rng, length_px)
    offsets_px = sample_crack_path(rng, -half_chord_px, half_chord_px, roughness)
    path_px = _scale_path_to_length(
        surface, lambda scale: center_px + offsets_px * scale, length_mm
    )
    min_width_px = _MIN_CRACK_WIDTH_MM / TEXEL_MM
    paint_crack_path(rng, image, path_px + 0.5, length_px, width_px, roughness, min_width_px)
    return _build_linear_truth(surface, image, path_px)


def insert_lack_of_fusion(
    rng: Generator,
    surface: HeightMapSurface,
    image: AnnotatedImage,
    bead: BeadPath,
    along_px: float,
    side: int,
    length_mm: float,
) -> FlawTruth:
    """Paint lack of fusion of `length_mm` on the toe `side` (-1 or 1), centered at `along_px`."""
    length_px = length_mm / TEXEL_MM
    # Reverse the path on one toe, so that the bead is always on its left.
    offsets_px = np.linspace(-0.5, 0.5, int(length_px / 2))[::side] * length_px

    def build_path(scale: float) -> Floats:
        return bead.compute_points_px(along_px + offsets_px * scale, side) - 0.5

    path_px = _scale_path_to_length(surface, build_path, length_mm)
    paint_lack_of_fusion_path(rng, image, path_px + 0.5, taper_exponent=0.15)
    return _build_linear_truth(surface, image, path_px)


def _paint_round_flaw(
    rng: Generator,
    image: AnnotatedImage,
    label: str,
    center_px: Floats,
    rim_from_circle: Floats,
    radius_px: float,
) -> None:
    spot = SpotBatch.sample(
        rng, image, center_px[None], 2 * radius_px, irregularity=0, max_layer_radius_px=math.inf
    )
    # Replace the spot's random size and stretch with the exact rim.
    side_px = spot.radius.shape[1]
    linear = rim_from_circle / spot.layer_radius_px
    origin_px = center_px - linear.sum(1) * side_px / 2
    spot = replace(spot, image_from_layers=np.column_stack([linear, origin_px])[None])
    if label == "pore":
        shade_pores(rng, spot, max_softness=min(0.5, _MAX_RIM_SOFTNESS_MM / TEXEL_MM / radius_px))
        # The floor ranges from black to a gray texture that stereo matching can use.
        texture = 1 + 0.6 * sample_texture(rng, (side_px, side_px), rng.uniform(2, 4))
        opacity = spot.compute_mask(softness=0) * texture * sample_log_uniform(rng, 0.01, 0.25)
        spot.layers.paint(opacity, spot.surface_colors)
    else:
        shade_spatter(rng, spot)
    spot.composite(label, blur_sigma_px=0.4, margin_px=1)


def _compute_center_line(surface: HeightMapSurface, path_px: Floats) -> tuple[Floats, Floats]:
    """Return the (K, 3) path on the surface, smoothed with fixed ends, and its (K,) arc lengths."""
    step_mm = math.dist(path_px[0], path_px[-1]) * TEXEL_MM / (len(path_px) - 1)
    radius = round(_SMOOTHING_LENGTH_MM / 2 / step_mm)
    padding = ((radius, radius), (0, 0))
    padded_mm = np.pad(surface.compute_points_mm(path_px), padding, "reflect", reflect_type="odd")
    line_mm = sliding_window_view(padded_mm, 2 * radius + 1, axis=0).mean(2)
    return line_mm, np.append(0, np.linalg.norm(np.diff(line_mm, axis=0), axis=1).cumsum())


def _scale_path_to_length(
    surface: HeightMapSurface, build_path: Callable[[float], Floats], length_mm: float
) -> Floats:
    """Return `build_path(scale)` for the scale at which its 3D length is `length_mm`."""
    scale = 1.0
    for _ in range(6):  # Fixed-point iteration.
        _, arc_lengths_mm = _compute_center_line(surface, build_path(scale))
        scale *= length_mm / arc_lengths_mm[-1]
    return build_path(scale)


def _build_linear_truth(
    surface: HeightMapSurface, image: AnnotatedImage, path_px: Floats
) -> FlawTruth:
    """Return the ground truth of the flaw that was just painted along `path_px`."""
    line_mm, arc_lengths_mm = _compute_center_line(surface, path_px)
    length_mm = float(arc_lengths_mm[-1])
    midpoint_mm = np.array([np.interp(length_mm / 2, arc_lengths_mm, axis) for axis in line_mm.T])
    annotation = image.marks[-1]
    assert annotation.outline_px is not None  # Every painter provides an outline.
    outline_mm = surface.compute_points_mm(annotation.outline_px - 0.5)
    return FlawTruth(annotation.label, midpoint_mm, line_mm, outline_mm, length_mm=length_mm)
