"""Batched rendering of small, roughly circular defects, shared by pores and spatter."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats
from weldsight.simulation.defects.layers import (
    PaintLayer,
    add_annotation,
    composite_rgba,
    get_pixel_colors,
)
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform

_OUTLINE_VERTEX_COUNT = 10


@dataclass(frozen=True, eq=False)
class SpotBatch:
    """N spots, each on its own square layer of S x S pixels."""

    image: AnnotatedImage
    image_from_layers: Floats  # (N, 2, 3) affine transforms
    layers: PaintLayer
    radius: Floats  # (N, S, S) distance from the center, normalized to 1 on the spot's edge
    toward_light: Floats  # (S, S) coordinate toward the light source, in radii
    across_light: Floats  # (S, S) perpendicular coordinate, in radii
    texture: Floats  # (N, S, S) noise of about unit variance
    surface_colors: Floats  # (N, 3) RGB of the metal around each spot
    outlines_px: Floats  # (N, K, 2) relative to each center
    layer_radius_px: float  # Radius of a spot in layer pixels.

    @classmethod
    def sample(
        cls,
        rng: Generator,
        image: AnnotatedImage,
        centers_px: Floats,
        diameter_px: float,
        irregularity: float,
        max_layer_radius_px: float = 11,
    ) -> SpotBatch:
        """Return unpainted spots at (N, 2) `centers_px`, with random shapes and sizes.

        `diameter_px` is their median size, and `irregularity` the relative deviation from a
        circle. For speed, spots above `max_layer_radius_px` are painted small and upsampled.
        """
        count = len(centers_px)
        layer_radius_px = min(max(diameter_px / 2, 3), max_layer_radius_px)
        side_px = 2 * math.ceil(1.9 * layer_radius_px)
        # Positions on a layer are complex numbers, in radii from the center.
        axis = (np.arange(side_px, dtype=np.float32) + 0.5 - side_px / 2) / layer_radius_px
        grid = axis + 1j * axis[:, None]
        vertex_indices = np.arange(_OUTLINE_VERTEX_COUNT) + rng.random()
        unit_circle = np.exp(2j * np.pi * vertex_indices / _OUTLINE_VERTEX_COUNT)
        coefficients = rng.normal(0, irregularity, (count, 8)).clip(-0.15, 0.15).astype(np.float32)
        radius = np.abs(grid) / _evaluate_edge_radius(coefficients, np.angle(grid))
        edges = unit_circle * _evaluate_edge_radius(coefficients, np.angle(unit_circle))

        # An oblique view stretches all spots alike, and each spot adds its own stretch.
        view_stretch = rng.uniform(0, 0.3) * np.exp(2j * np.pi * rng.random())
        view_stretch *= sample_bernoulli(rng, 0.7)
        stretch = view_stretch + rng.normal(0, 1.2 * irregularity, (count, 2)) @ np.array([1, 1j])
        stretch /= np.maximum(1, np.abs(stretch) / 0.5)
        strain = np.stack([stretch.real, stretch.imag, stretch.imag, -stretch.real], 1)
        radii_px = np.maximum(diameter_px / 2 * np.exp(rng.normal(0, 0.22, count)), 2)
        shape_matrices = (np.eye(2) + strain.reshape(-1, 2, 2)) * radii_px[:, None, None]
        linear = shape_matrices / layer_radius_px
        origins_px = centers_px - linear.sum(2) * side_px / 2
        outlines_px = np.stack([edges.real, edges.imag], 2) @ shape_matrices

        light_grid = grid * complex(np.exp(2j * np.pi * rng.random()))
        cell_px = max(1.3, layer_radius_px * sample_log_uniform(rng, 0.15, 0.4))
        return cls(
            image=image,
            image_from_layers=np.dstack([linear, origins_px]),
            layers=PaintLayer((count, side_px, side_px)),
            radius=radius,
            toward_light=light_grid.real.copy(),
            across_light=light_grid.imag.copy(),
            texture=_sample_textures(rng, count, side_px, cell_px),
            surface_colors=get_pixel_colors(image, centers_px[:, None] + outlines_px).mean(1),
            outlines_px=outlines_px,
            layer_radius_px=layer_radius_px,
        )

    def sample_uniform(self, rng: Generator, low: float, high: float) -> Floats:
        """Return one uniform random number per spot, with shape (N, 1, 1)."""
        return low + (high - low) * rng.random((len(self.surface_colors), 1, 1), np.float32)

    def compute_mask(self, softness: float) -> Floats:
        """Return an (N, S, S) mask of the spots, whose rough edge is `softness` radii wide."""
        edge_distance = 1 - self.radius + 0.15 * softness * self.texture
        return (edge_distance / (softness + 1 / self.layer_radius_px) + 0.5).clip(0, 1)

    def sample_highlight(
        self, rng: Generator, toward_light: float, across_light: float, radius: float
    ) -> Floats:
        """Return an (N, S, S) textured highlight near a position in each spot, all in radii."""
        dx = self.toward_light - self.sample_uniform(rng, toward_light - 0.15, toward_light + 0.15)
        dy = self.across_light - self.sample_uniform(rng, across_light - 0.15, across_light + 0.15)
        x_weight, y_weight = self.sample_uniform(rng, 0.7, 2), self.sample_uniform(rng, 0.4, 1.4)
        falloff = 1 / (1 + (dx**2 * x_weight + dy**2 * y_weight) / radius**2) ** 2
        modulation = 1.3 + self.sample_uniform(rng, 0.3, 0.9) * self.texture
        return np.asarray(falloff * modulation, np.float32)

    def composite(self, label: str, blur_sigma_px: float, margin_px: float) -> None:
        """Composite the spots onto the image, and annotate each, enlarged by 10% + `margin_px`."""
        layers_rgba = self.layers.render_rgba(blur_sigma_px)
        half_side_px = layers_rgba.shape[1] / 2
        centers_px = self.image_from_layers @ np.array([half_side_px, half_side_px, 1])
        scales = 1.1 + margin_px / np.linalg.norm(self.outlines_px, axis=2, keepdims=True)
        outlines_px = self.outlines_px * scales + centers_px[:, None]
        for rgba, image_from_layer, outline_px in zip(
            layers_rgba, self.image_from_layers, outlines_px, strict=True
        ):
            composite_rgba(self.image, rgba, image_from_layer)
            add_annotation(self.image, label, outline_px)


def _evaluate_edge_radius(coefficients: Floats, angles_rad: Floats) -> Floats:
    """Return the radius of N outlines at each angle, from (N, 8) Fourier terms of order 2 to 5."""
    orders = np.arange(2, 6, dtype=np.float32)[:, None]
    phases_rad = orders * angles_rad.ravel()
    basis = np.vstack([np.cos(phases_rad) / orders, np.sin(phases_rad) / orders])
    return np.asarray(1 + 2 * coefficients @ basis).reshape(-1, *angles_rad.shape)


def _sample_textures(rng: Generator, count: int, side_px: int, cell_px: float) -> Floats:
    """Return (count, side_px, side_px) value noise with features `cell_px` wide."""
    cell_count = int(side_px / cell_px)
    noise = rng.standard_normal((count * cell_count, cell_count), np.float32)
    upsampled = np.asarray(cv2.resize(noise, (side_px, count * side_px)), np.float32)
    return 1.5 * upsampled.reshape(count, side_px, side_px)
