"""Generation of a weld as a textured 3D surface with flaws of exact dimensions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.simulation.defects.beads import BeadPath, sample_relief, sample_toes
from weldsight.simulation.defects.surface_finish import sample_metal
from weldsight.simulation.sampling import sample_bernoulli
from weldsight.simulation.stereo.flaw_insertion import (
    insert_crack,
    insert_lack_of_fusion,
    insert_round_flaw,
)
from weldsight.simulation.stereo.flaw_placement import FlawPlacement, place_flaws
from weldsight.simulation.stereo.flaws import Flaw, FlawTruth
from weldsight.simulation.stereo.shading import WeldTexture, sample_weld_texture
from weldsight.simulation.stereo.surfaces import TEXEL_MM, HeightMapSurface

MIN_LENGTH_MM = 5
MAX_LENGTH_MM = 1000
_MIN_PIPE_RADIUS_MM = 10
_PLATE_WIDTH_MM = 50
# Flawless bead at each end. The maps are mirrored, and this keeps mirrored flaws out of view.
_END_MARGIN_MM = 24


@dataclass(frozen=True, eq=False)
class TexturedWeld:
    """A weld's geometry, appearance and ground truth."""

    surface: HeightMapSurface
    texture: WeldTexture
    flaws: list[FlawTruth]  # In the order in which they were specified.
    length_mm: float  # All flaws lie within this; flawless bead continues beyond both ends.
    bead_width_mm: float
    metal: str


def make_weld(
    rng: Generator,
    length_mm: float = 40,
    metal: str | None = None,
    pipe_radius_mm: float | None = None,
    fillet: bool = False,
    flaws: Sequence[Flaw] = (),
    bead_width_mm: float | None = None,
) -> TexturedWeld:
    """Generate a bead on a plate, in a right-angled corner (`fillet`), or around a pipe.

    `metal` and `bead_width_mm` are chosen at random if None. The weld is made longer than
    `length_mm` if the `flaws` would not fit otherwise.
    """
    if pipe_radius_mm is not None and not _MIN_PIPE_RADIUS_MM <= pipe_radius_mm < math.inf:
        raise ValueError(
            f"pipe_radius_mm must be finite and >= {_MIN_PIPE_RADIUS_MM}, got {pipe_radius_mm}"
        )
    max_length_mm = min(MAX_LENGTH_MM, math.tau * (pipe_radius_mm or math.inf))
    if not MIN_LENGTH_MM <= length_mm <= max_length_mm:
        raise ValueError(
            f"length_mm must be from {MIN_LENGTH_MM} to {max_length_mm:.0f}, got {length_mm}"
        )
    metal = metal or sample_metal(rng)
    bead_width_mm = bead_width_mm or rng.uniform(6, 12)
    placements, length_mm = place_flaws(rng, flaws, length_mm, max_length_mm, bead_width_mm)

    size = (round((length_mm + 2 * _END_MARGIN_MM) / TEXEL_MM), round(_PLATE_WIDTH_MM / TEXEL_MM))
    width_px = bead_width_mm / TEXEL_MM
    bead = BeadPath(
        size,
        center_px=np.divide(size, 2),
        angle_rad=0,
        bend_per_px=0,
        width_px=width_px,
        toes_px=sample_toes(rng, size[0], width_px),
        ends_px=(-math.inf, math.inf),
        has_crater=False,
    )
    stacked_dimes = sample_bernoulli(rng, 0.2 if metal == "steel" else 0.7)
    relief = sample_relief(rng, bead, stacked_dimes, plate_slope=1.0 if fillet else 0.0)
    surface = HeightMapSurface(np.asarray(relief.height_px * TEXEL_MM, np.float32), pipe_radius_mm)
    texture = sample_weld_texture(rng, relief, metal)

    image = AnnotatedImage.from_pixels(texture.diffuse_rgb.copy())
    truths = [
        _insert_flaw(rng, surface, image, bead, flaw, placement)
        for flaw, placement in zip(flaws, placements, strict=True)
    ]
    texture = texture.replace_diffuse(image.pixels)
    return TexturedWeld(surface, texture, truths, length_mm, bead_width_mm, metal)


def _insert_flaw(
    rng: Generator,
    surface: HeightMapSurface,
    image: AnnotatedImage,
    bead: BeadPath,
    flaw: Flaw,
    placement: FlawPlacement,
) -> FlawTruth:
    extent_mm = placement.extent_mm
    along_px = placement.along_mm / TEXEL_MM + bead.size[0] / 2
    center_px = bead.compute_points_px(along_px, placement.side) - 0.5
    if flaw.label == "crack":
        return insert_crack(rng, surface, image, center_px, extent_mm, placement.angle_rad)
    if flaw.label == "lack_of_fusion":
        side = int(placement.side)
        return insert_lack_of_fusion(rng, surface, image, bead, along_px, side, extent_mm)
    depth_mm = flaw.depth_mm
    if depth_mm is None:
        depth_mm = rng.uniform(0.1, np.clip(0.7 * extent_mm, 0.1, 1.5))
    pore_depth_mm = depth_mm if flaw.label == "pore" else None
    return insert_round_flaw(rng, surface, image, center_px, extent_mm, pore_depth_mm)
