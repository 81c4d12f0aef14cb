"""Tests of the torch, sparks, glare and lighting changes, and of their occlusion masks."""

import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.random import Generator, default_rng

from weldsight.annotations import AnnotatedImage
from weldsight.geometry.boxes import compute_mask_coverage
from weldsight.simulation.defects.lighting import paint_glare, paint_sparks, randomize_lighting
from weldsight.simulation.defects.welding_torch.occlusion import (
    occlude_box,
    paint_random_torch,
    paint_torch,
)
from weldsight.simulation.defects.welding_torch.sprites import sample_torch

Painter = Callable[[Generator, AnnotatedImage], None]


def make_uniform_image(intensity: int = 100, height: int = 131, width: int = 190) -> AnnotatedImage:
    return AnnotatedImage.from_pixels(np.full((height, width, 3), intensity, np.uint8))


def measure_occlusion(painter: Painter, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Paint on black and on white; return the occlusion mask and the remaining contrast."""
    black, white = make_uniform_image(0), make_uniform_image(255)
    for image in (black, white):
        painter(default_rng(seed), image)
    return black.hidden, (white.pixels.astype(int) - black.pixels).max(axis=2) / 255


def test_torch_occludes_exactly_where_contrast_drops_below_half() -> None:
    def paint_shadowless_torch(rng: Generator, image: AnnotatedImage) -> None:
        torch = replace(sample_torch(rng, rng.uniform(10, 60)), shadow=None)
        paint_torch(image, torch, (90, 60), rng.uniform(-math.pi, math.pi))

    for seed in range(30):
        occluded, contrast = measure_occlusion(paint_shadowless_torch, seed)
        assert occluded.any()
        assert np.array_equal(occluded, contrast < 0.5)


def test_shadow_darkens_without_occluding() -> None:
    torches = (sample_torch(default_rng(seed), 40) for seed in range(50))
    torch = next(torch for torch in torches if torch.shadow)
    with_shadow, without_shadow = make_uniform_image(), make_uniform_image()
    paint_torch(with_shadow, torch, (60, 60), 0.2)
    paint_torch(without_shadow, replace(torch, shadow=None), (60, 60), 0.2)
    assert np.array_equal(with_shadow.hidden, without_shadow.hidden)
    assert (with_shadow.pixels <= without_shadow.pixels).all()
    assert (with_shadow.pixels < without_shadow.pixels).any()


def test_torch_extends_from_tip_along_angle_and_usually_leaves_image() -> None:
    rng, reached_border_count = default_rng(1), 0
    for _ in range(30):
        image = make_uniform_image(height=700, width=256)
        paint_torch(image, sample_torch(rng, 24), tip_px=(128, 40), angle_rad=math.pi / 2)
        occluded_rows = np.flatnonzero(image.hidden.any(axis=1))
        # A bent nozzle's corner is ahead of the tip, and a defocused wire occludes nothing.
        assert 40 - 12 <= occluded_rows[0] <= 40 + 36
        reached_border_count += occluded_rows[-1] == 699
    assert 20 <= reached_border_count < 30


def test_torch_is_translation_invariant() -> None:
    torch = replace(sample_torch(default_rng(2), 30), shadow=None)
    original, shifted = make_uniform_image(), make_uniform_image()
    paint_torch(original, torch, (50, 60), 1.0)
    paint_torch(shifted, torch, (70, 60), 1.0)
    assert cv2.absdiff(original.pixels[:, :-20], shifted.pixels[:, 20:]).max() <= 1  # Rounding.


def test_torch_outside_image_changes_nothing() -> None:
    torch = replace(sample_torch(default_rng(2), 30), shadow=None)
    image = make_uniform_image()
    paint_torch(image, torch, (400, 60), 0.0)
    assert np.array_equal(image.pixels, make_uniform_image().pixels)
    assert not image.hidden.any()


@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.8, 1.0])
@pytest.mark.parametrize("corners_px", [(80, 50, 100, 70), (20, 60, 170, 80), (0, 0, 50, 40)])
def test_occlude_box_reaches_requested_fraction(
    corners_px: tuple[int, ...], fraction: float
) -> None:
    rng, box_px = default_rng(3), np.array(corners_px, np.float32)
    for _ in range(4):
        image = make_uniform_image()
        occlude_box(rng, image, box_px, fraction)
        (actual,) = compute_mask_coverage(box_px[None], image.hidden)
        assert actual == pytest.approx(fraction, abs=0.05)


def test_occlude_box_counts_existing_occlusion() -> None:
    image, box_px = make_uniform_image(), np.array([60, 40, 100, 80], np.float32)
    image.hidden[:, :72] = True
    occlude_box(default_rng(4), image, box_px, fraction=0.6)
    (actual,) = compute_mask_coverage(box_px[None], image.hidden)
    assert actual == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize(("painter", "max_contrast"), [(paint_sparks, 0.25), (paint_glare, 0.1)])
def test_light_occludes_only_where_contrast_is_lost(painter: Painter, max_contrast: float) -> None:
    occluded_pixel_count = 0
    for seed in range(15):
        occluded, contrast = measure_occlusion(painter, seed)
        assert (contrast[occluded] <= max_contrast).all()
        occluded_pixel_count += occluded.sum()
    assert occluded_pixel_count > 0


def test_random_lighting_preserves_intensity_order_and_occludes_nothing() -> None:
    rng, mean_intensities = default_rng(5), []
    for _ in range(40):
        image = make_uniform_image(60)
        image.pixels[::2] = 160
        randomize_lighting(rng, image)
        assert (image.pixels[:-1:2] > image.pixels[1::2]).all()
        assert not image.hidden.any()
        mean_intensities.append(image.pixels.mean())
    assert min(mean_intensities) < 90 < 130 < max(mean_intensities)


@pytest.mark.parametrize(
    "painter", [paint_random_torch, paint_sparks, paint_glare, randomize_lighting]
)
def test_painter_is_reproducible_and_keeps_existing_occlusion(painter: Painter) -> None:
    first, same_seed, other_seed = images = [make_uniform_image() for _ in range(3)]
    for seed, image in zip((6, 6, 7), images, strict=True):
        image.hidden[::2] = True
        painter(default_rng(seed), image)
        assert image.hidden[::2].all()
    assert np.array_equal(first.pixels, same_seed.pixels)
    assert not np.array_equal(first.pixels, other_seed.pixels)


def test_zero_torch_width_is_rejected() -> None:
    with pytest.raises(ValueError, match="width_px"):
        sample_torch(default_rng(0), 0)
