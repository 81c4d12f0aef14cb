"""Placement and compositing of torch sprites, which updates an image's occlusion mask."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats, Image, Mask, Size
from weldsight.simulation.defects.paths import make_unit_vector
from weldsight.simulation.defects.welding_torch.sprites import (
    TorchShadow,
    TorchSprite,
    sample_torch,
)
from weldsight.simulation.sampling import sample_bernoulli, sample_sign

# Typical nozzle widths, relative to the geometric mean of the image's sides.
_MIN_WIDTH_RATIO = 30 / 640
_MAX_WIDTH_RATIO = 220 / 640

_MIN_OCCLUDING_ALPHA = 128  # A pixel is occluded once it loses half of its contrast.
_SHADOW_GRID_STEP_PX = 4  # A shadow is smooth, so it is rendered on a grid and upsampled.

# Empirical parameters of the search for a placement that occludes a given fraction of a box.
_PROBE_COUNT = 400
_MAX_ATTEMPTS = 5
_SEARCH_STEP_COUNT = 24
_FRACTION_TOLERANCE = 0.03


class TorchPlacement(NamedTuple):
    """A torch and its pose in an image, as `paint_torch` takes them."""

    torch: TorchSprite
    tip_px: Floats
    angle_rad: float


def paint_torch(
    image: AnnotatedImage, torch: TorchSprite, tip_px: ArrayLike, angle_rad: float
) -> None:
    """Paint `torch` with its tip at `tip_px` and its body along (cos, sin) of `angle_rad`."""
    tip = np.asarray(tip_px, float)
    if torch.shadow:
        _paint_shadow(image, torch, torch.shadow, tip, angle_rad)

    # Warp only the bounding box of the sprite, with its body extended past the image border.
    height, width = image.pixels.shape[:2]
    sprite_from_image = _compute_sprite_from_image(torch, tip, angle_rad)
    extended_length_px = np.abs(tip).sum() + width + height + len(torch.rgba)
    corners = np.array([(x, y) for x in (0, torch.rgba.shape[1]) for y in (0, extended_length_px)])
    corners_px = (corners - sprite_from_image[:, 2]) @ sprite_from_image[:, :2]
    x0, y0 = np.clip(corners_px.min(0), 0, (width, height)).astype(int)
    x1, y1 = np.clip(corners_px.max(0) + 1, 0, (width, height)).astype(int)
    if x0 == x1 or y0 == y1:
        return
    sprite_from_patch = _compute_sprite_from_image(torch, tip - (x0, y0), angle_rad)
    patch = AnnotatedImage(image.pixels[y0:y1, x0:x1], [], image.hidden[y0:y1, x0:x1])
    composite_occluder(patch, _warp_sprite(torch, sprite_from_patch, (x1 - x0, y1 - y0)))


def composite_occluder(image: AnnotatedImage, rgba: Image) -> None:
    """Composite premultiplied `rgba` of the same size, and mark its opaque pixels as occluded."""
    alpha = cv2.extractChannel(rgba, 3)
    rgb = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
    image.pixels[:] = cv2.add(_attenuate_pixels(image.pixels, alpha), rgb)
    image.hidden |= alpha >= _MIN_OCCLUDING_ALPHA


def paint_random_torch(rng: Generator, image: AnnotatedImage) -> None:
    """Paint a random torch at a random pose."""
    paint_torch(image, *sample_placement(rng, image))


def occlude_box(rng: Generator, image: AnnotatedImage, box_px: ArrayLike, fraction: float) -> None:
    """Paint a random torch so that about `fraction` of `box_px` is occluded in total."""
    paint_torch(image, *sample_placement_over_box(rng, image, box_px, fraction))


def sample_placement(rng: Generator, image: AnnotatedImage) -> TorchPlacement:
    """Return a random torch with a random pose in `image`."""
    torch = sample_torch(rng, _sample_width_px(rng, image))
    angle_rad = rng.uniform(-math.pi, math.pi)
    # Advance the tip, or a torch near the border would often show only its wire.
    relative_tip = rng.uniform(0.15, 0.85, 2) - 0.15 * make_unit_vector(angle_rad)
    return TorchPlacement(torch, relative_tip * image.pixels.shape[1::-1], angle_rad)


def sample_placement_over_box(
    rng: Generator, image: AnnotatedImage, box_px: ArrayLike, fraction: float
) -> TorchPlacement:
    """Return a random torch, posed to occlude about `fraction` of `box_px` (x0, y0, x1, y1).

    Pixels that are already occluded count toward the fraction.
    """
    image_size = np.array(image.pixels.shape[1::-1])
    image_scale_px = _compute_image_scale_px(image)
    top_left_px, bottom_right_px = np.clip(np.reshape(box_px, (2, 2)), 0, image_size).astype(float)
    box_size_px = bottom_right_px - top_left_px
    # With a golden-ratio lattice, an edge parallel to the box crosses the probes one at a time.
    indices = np.arange(_PROBE_COUNT) + 0.5
    lattice = np.stack([indices / _PROBE_COUNT, indices * (math.sqrt(5) - 1) / 2 % 1], axis=1)
    probes_px = top_left_px + lattice * box_size_px
    columns, rows = np.minimum(probes_px.astype(int), image_size - 1).T
    was_occluded = image.hidden[rows, columns]

    errors, placements = [], []
    for attempt in range(_MAX_ATTEMPTS):
        angle_rad, required_width_px = _sample_approach(rng, box_size_px, fraction, image_scale_px)
        min_width_px = min(required_width_px * (1 + 0.2 * attempt), 0.7 * image_scale_px)
        torch = sample_torch(rng, max(_sample_width_px(rng, image), min_width_px))
        segment_px = _sample_search_segment(rng, torch, angle_rad, top_left_px, bottom_right_px)
        for _ in range(2):  # A coarse search, then a fine one.
            tips_px = np.linspace(segment_px[0], segment_px[1], _SEARCH_STEP_COUNT)
            is_occluded = _find_occluded_points(torch, tips_px, angle_rad, probes_px)
            fractions = (is_occluded | was_occluded).mean(1)
            crossing_index = int(np.argmax(fractions >= min(fraction, fractions.max())))
            segment_px = tips_px[[max(crossing_index - 1, 0), crossing_index]]
        best_index = np.abs(fractions - fraction).argmin()
        errors.append(abs(fractions[best_index] - fraction))
        placements.append(TorchPlacement(torch, tips_px[best_index], angle_rad))
        if errors[-1] < _FRACTION_TOLERANCE or was_occluded.mean() > fraction:
            break
    return placements[errors.index(min(errors))]


def remap_sprite(placement: TorchPlacement, points_px: Floats) -> Image:
    """Return the torch's premultiplied RGBA at (H, W, 2) float32 pixel indices of the image."""
    sprite_points_px = cv2.transform(points_px, _compute_sprite_from_image(*placement))
    return cv2.remap(
        placement.torch.rgba,
        sprite_points_px,
        None,
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )


def _compute_image_scale_px(image: AnnotatedImage) -> float:
    height, width = image.pixels.shape[:2]
    return math.sqrt(height * width)


def _sample_width_px(rng: Generator, image: AnnotatedImage) -> float:
    ratio = _MIN_WIDTH_RATIO + (_MAX_WIDTH_RATIO - _MIN_WIDTH_RATIO) * math.pow(rng.random(), 1.4)
    return _compute_image_scale_px(image) * ratio


def _sample_approach(
    rng: Generator, box_size_px: Floats, fraction: float, image_scale_px: float
) -> tuple[float, float]:
    """Return a torch angle, and the width needed to occlude `fraction` of the box at that angle."""
    angles_rad = rng.uniform(-math.pi, math.pi, 8)
    box_widths_px = box_size_px @ np.abs([np.sin(angles_rad), np.cos(angles_rad)])
    required_widths_px = 1.1 * fraction * box_widths_px
    max_width_px = max(_MAX_WIDTH_RATIO * image_scale_px, float(required_widths_px.min()))
    index = np.argmax(required_widths_px <= max_width_px)
    return float(angles_rad[index]), float(required_widths_px[index])


def _sample_search_segment(
    rng: Generator,
    torch: TorchSprite,
    angle_rad: float,
    top_left_px: Floats,
    bottom_right_px: Floats,
) -> Floats:
    """Return (2, 2) tip positions: one that leaves the box clear, and one that covers it."""
    axial = make_unit_vector(angle_rad)
    lateral = np.array([axial[1], -axial[0]])  # The sprite's x axis.
    center_px, box_size_px = (top_left_px + bottom_right_px) / 2, bottom_right_px - top_left_px
    box_radius_px = np.abs(axial) @ box_size_px / 2 + 2
    overshoot_px = box_radius_px + torch.width_px * rng.uniform(1, 2.5)
    alpha_row = torch.rgba[min(int(torch.tip_px[1] + overshoot_px), len(torch.rgba) - 1), :, 3]
    body_column = np.average(np.arange(len(alpha_row)), weights=alpha_row + 1e-6)
    bend_offset_px = body_column - torch.tip_px[0]
    covering_px = center_px - overshoot_px * axial - bend_offset_px * lateral
    if sample_bernoulli(rng, 0.6):  # Approach tip first.
        clear_px = center_px + (box_radius_px + 0.3 * torch.width_px) * axial
        clear_px += rng.normal(0, 0.3 * torch.width_px) * lateral
    else:  # Approach sideways.
        clearance_px = np.abs(lateral) @ box_size_px / 2 + len(alpha_row)
        clear_px = covering_px + sample_sign(rng) * clearance_px * lateral
    return np.array([clear_px, covering_px])


def _find_occluded_points(
    torch: TorchSprite, tips_px: Floats, angle_rad: float, points_px: Floats
) -> Mask:
    """Return a (tips, points) mask of the points that the torch occludes at each tip position."""
    rotation = _compute_sprite_from_image(torch, np.zeros(2), angle_rad)[:, :2]
    points, tips = points_px @ rotation.T + torch.tip_px, tips_px @ rotation.T
    x, y = ((points[:, axis] - tips[:, axis, None]).astype(np.float32) for axis in (0, 1))
    rgba = cv2.remap(torch.rgba, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(rgba[..., 3] >= _MIN_OCCLUDING_ALPHA)


def _compute_sprite_from_image(torch: TorchSprite, tip_px: Floats, angle_rad: float) -> Floats:
    """Return the (2, 3) transform between pixel indices. `tip_px` is from the image's corner."""
    cos, sin = make_unit_vector(angle_rad)
    rotation = np.array([[sin, -cos], [cos, sin]])
    return np.column_stack([rotation, torch.tip_px - rotation @ (tip_px - 0.5)])


def _warp_sprite(torch: TorchSprite, sprite_from_target: Floats, size: Size) -> Image:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        torch.rgba, sprite_from_target, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )


def _attenuate_pixels(rgb: Image, alpha: Image) -> Image:
    """Return `rgb` times (1 - alpha / 255)."""
    return cv2.multiply(rgb, cv2.cvtColor(~alpha, cv2.COLOR_GRAY2RGB), scale=1 / 255)


def _paint_shadow(
    image: AnnotatedImage, torch: TorchSprite, shadow: TorchShadow, tip_px: Floats, angle_rad: float
) -> None:
    height, width = image.pixels.shape[:2]
    step = _SHADOW_GRID_STEP_PX
    sprite_from_grid = _compute_sprite_from_image(torch, tip_px + shadow.offset_px, angle_rad)
    sprite_from_grid[:, :2] *= step
    silhouette = _warp_sprite(torch, sprite_from_grid, (width // step, height // step))[..., 3]
    blurred = cv2.GaussianBlur(silhouette, (0, 0), max(0.7, shadow.blur_sigma_px / step))
    alpha = cv2.resize(cv2.convertScaleAbs(blurred, alpha=shadow.opacity), (width, height))
    image.pixels[:] = _attenuate_pixels(image.pixels, alpha)
