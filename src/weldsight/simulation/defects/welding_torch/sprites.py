"""Rendering of a random torch into a reusable RGBA sprite."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image
from weldsight.simulation.defects.welding_torch.geometry import (
    TorchPart,
    TorchShape,
    sample_torch_shape,
)
from weldsight.simulation.defects.welding_torch.materials import (
    TEXTURE_WIDTH,
    add_nozzle_spatter,
    add_sensor_noise,
    sample_lighting,
    sample_torch_texture,
)
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform

_BEND_GRID_STEP_PX = 8  # The bend's warp is smooth, so it is computed on a grid and upsampled.


@dataclass(frozen=True)
class TorchShadow:
    """The soft shadow that a torch casts on the workpiece."""

    offset_px: tuple[float, float]  # In image coordinates.
    blur_sigma_px: float
    opacity: float


@dataclass(frozen=True, eq=False)
class TorchSprite:
    """A rendered torch whose body extends downward from its tip."""

    # (H, W, 4) 8-bit premultiplied RGBA. The last row is replicated when the sprite is warped, so
    # that a small sprite can extend out of an image of any size.
    rgba: Image
    tip_px: Floats  # (2,) x, y in the sprite
    width_px: float  # Of the nozzle; the handle may be wider.
    shadow: TorchShadow | None = None


def sample_torch(rng: Generator, width_px: float) -> TorchSprite:
    """Render a random torch whose nozzle is `width_px` wide."""
    if not 1 <= width_px < math.inf:
        raise ValueError(f"width_px must be finite and >= 1, got {width_px}")
    shape = sample_torch_shape(rng)
    is_defocused = sample_bernoulli(rng, 0.4)
    blur_sigma_px = sample_log_uniform(rng, 0.7, 1.5 + 0.04 * width_px) if is_defocused else 0
    margin_px = 3 + math.ceil(2.5 * blur_sigma_px)
    rgba = _render_straight_torch(rng, shape, width_px, margin_px)
    tip_px = np.array([(rgba.shape[1] - 1) / 2, margin_px])
    if shape.is_unbounded and sample_bernoulli(rng, 0.08 if shape.is_primitive else 0.3):
        rgba, tip_px = _bend_neck(rng, rgba, tip_px)
    if is_defocused:  # Two box filters approximate a Gaussian, and are faster.
        kernel_size = (2 * round(1.2 * blur_sigma_px) + 1,) * 2
        rgba = cv2.blur(cv2.blur(rgba, kernel_size), kernel_size)
    shadow = None
    if sample_bernoulli(rng, 0.4):
        dx, dy = rng.normal(0, 0.25 * width_px, 2)
        shadow = TorchShadow(
            offset_px=(dx, dy),
            blur_sigma_px=width_px * rng.uniform(0.04, 0.3),
            opacity=rng.uniform(0.15, 0.6),
        )
    return TorchSprite(rgba, tip_px, width_px, shadow)


def _render_straight_torch(
    rng: Generator, shape: TorchShape, width_px: float, margin_px: int
) -> Image:
    parts, row_counts = _allocate_rows(shape, width_px)
    radii_px = width_px * np.concatenate(
        [part.resample_radii(count) for part, count in zip(parts, row_counts, strict=True)]
    )
    # In an oblique view, the nozzle opening and all rings are ellipses with this aspect ratio.
    is_oblique = sample_bernoulli(rng, 0.15 if shape.is_primitive else 0.65)
    aspect_ratio = rng.uniform(0.1, 0.7) if is_oblique else 0
    opening_row = sum(row_counts[: len(shape.tip_parts)])
    opening_radius_px = radii_px[opening_row]
    tip_radius_px = radii_px[opening_row - 1] if opening_row else 0
    rim_row_count = int(aspect_ratio * opening_radius_px)
    rim_radii_px = radii_px[opening_row : opening_row + rim_row_count]
    rim_profile = np.sqrt(1 - np.linspace(1, 0, len(rim_radii_px)) ** 2)
    rim_radii_px[:] = np.maximum(rim_radii_px * rim_profile, tip_radius_px)

    lighting = sample_lighting(rng, shape.is_primitive)
    texture = sample_torch_texture(rng, parts, row_counts, lighting, width_px)
    rgba = _map_texture(rng, texture, radii_px.astype(np.float32), aspect_ratio, margin_px)
    opening_px = np.array([rgba.shape[1] // 2, opening_row + rim_row_count])
    if rim_row_count > 2 and sample_bernoulli(rng, 0.55):
        _paint_bore(rng, rgba, opening_px, opening_radius_px, aspect_ratio, tip_radius_px)
    if not shape.is_primitive and sample_bernoulli(rng, 0.3):
        add_nozzle_spatter(rng, rgba, opening_px, opening_radius_px)
    bottom_margin_px = 0 if shape.is_unbounded else margin_px
    return cv2.copyMakeBorder(rgba, margin_px, bottom_margin_px, 0, 0, cv2.BORDER_CONSTANT, value=0)


def _allocate_rows(shape: TorchShape, width_px: float) -> tuple[list[TorchPart], list[int]]:
    """Return the parts that fit into the sprite's maximum height, and the row count of each."""
    parts: list[TorchPart] = []
    row_counts: list[int] = []
    max_row_count = round(2.5 * width_px) + 220
    for part in shape.tip_parts + shape.body_parts:
        remaining_rows = max_row_count - sum(row_counts)
        if remaining_rows < 2:
            break
        parts.append(part)
        if shape.is_unbounded and part is shape.body_parts[-1]:
            row_counts.append(remaining_rows)
        else:
            row_counts.append(min(max(2, round(part.length * width_px)), remaining_rows))
    return parts, row_counts


def _map_texture(
    rng: Generator, texture: Image, radii_px: Floats, aspect_ratio: float, margin_px: int
) -> Image:
    """Map `texture` onto a solid of revolution with one radius per row, as premultiplied RGBA."""
    half_width_px = math.ceil(1.05 * radii_px.max()) + margin_px
    x = np.arange(-half_width_px, half_width_px + 1, dtype=np.float32)
    y = np.arange(len(texture), dtype=np.float32)[:, None]
    radii_px = radii_px[:, None]
    columns = (x / np.maximum(radii_px, 0.5) + 1) * ((TEXTURE_WIDTH - 1) / 2)
    columns.clip(0, TEXTURE_WIDTH - 1.01, out=columns)  # `remap` is slow outside the border.
    rows = y + aspect_ratio * np.sqrt(np.maximum(radii_px.mean() ** 2 - x * x, 0))
    rgb = cv2.remap(texture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    if sample_bernoulli(rng, 0.75):
        rgb = add_sensor_noise(rng, rgb)
    edge_distance_px = radii_px - np.abs(x)
    if sample_bernoulli(rng, 0.1):  # A dark outline, or a rim light.
        edge_intensity = rng.uniform(0, 50) if sample_bernoulli(rng, 0.7) else 190
        rgb[edge_distance_px < rng.uniform(1, 3.5)] = edge_intensity
    alpha = cv2.convertScaleAbs(np.maximum(edge_distance_px + 0.5, 0), alpha=255)
    premultiplied = cv2.multiply(rgb, cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGB), scale=1 / 255)
    rgba = cv2.cvtColor(premultiplied, cv2.COLOR_RGB2RGBA)
    rgba[..., 3] = alpha
    return rgba


def _paint_bore(
    rng: Generator,
    rgba: Image,
    center_px: Floats,
    radius_px: float,
    aspect_ratio: float,
    tip_radius_px: float,
) -> None:
    """Paint the nozzle's dark opening behind the wire or electrode."""
    x, y = center_px.tolist()
    tip_window = np.s_[:y, x - int(tip_radius_px) : x + math.ceil(tip_radius_px)]
    tip_rgba = rgba[tip_window].copy()
    diameter_px = 2 * radius_px * rng.uniform(0.65, 0.88)
    ellipse = ((x, y), (diameter_px, diameter_px * aspect_ratio), 0)
    intensity = rng.uniform(3, 40)
    cv2.ellipse(rgba, ellipse, (intensity, intensity, intensity, 255), cv2.FILLED)
    rgba[tip_window] = tip_rgba


def _bend_neck(rng: Generator, rgba: Image, tip_px: Floats) -> tuple[Image, Floats]:
    """Bend the front of the torch along a circular arc; return the new sprite and tip position."""
    height, width = rgba.shape[:2]
    bend_rad = rng.uniform(0.25, 0.9)
    radius_px = max(0.6 * width, min(width * rng.uniform(0.8, 2.5), 0.4 * height / bend_rad))
    arc_end_row = min(height - 1, height * rng.uniform(0.25, 0.5) + radius_px * bend_rad)

    # The arc's center is the origin, and the straight rear end runs down along x = radius_px.
    sin, cos = math.sin(bend_rad), math.cos(bend_rad)
    front_length_px = arc_end_row - radius_px * bend_rad - tip_px[1]
    bent_tip_px = np.array(
        [radius_px * cos - front_length_px * sin, -radius_px * sin - front_length_px * cos]
    )
    left, top = top_left_px = bent_tip_px - width / 2 - tip_px[1]
    right, bottom = radius_px + width / 2, height - arc_end_row
    step = _BEND_GRID_STEP_PX
    x, y = np.meshgrid(np.arange(left, right + step, step), np.arange(top, bottom + step, step))
    angles_rad = np.clip(np.arctan2(-y, x), 0, bend_rad)
    columns = x * np.cos(angles_rad) - y * np.sin(angles_rad) - radius_px + tip_px[0]
    rows = x * np.sin(angles_rad) + y * np.cos(angles_rad) - radius_px * angles_rad + arc_end_row
    source_px = cv2.resize(np.dstack([columns, rows]).astype(np.float32), None, fx=step, fy=step)
    bent = cv2.remap(
        rgba,
        source_px[..., 0],
        source_px[..., 1],
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )

    tip_x, tip_y = bent_tip_px - top_left_px + (step - 1) / 2
    if sample_bernoulli(rng, 0.5):
        return cv2.flip(bent, 1), np.array([bent.shape[1] - 1 - tip_x, tip_y])
    return bent, np.array([tip_x, tip_y])
