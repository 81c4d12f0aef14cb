"""Tests of the defect and distractor painters on a uniform plate."""

from collections.abc import Callable

import cv2
import numpy as np
import pytest
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats
from weldsight.simulation.defects.cracks import paint_crack
from weldsight.simulation.defects.distractors import paint_distractor
from weldsight.simulation.defects.lack_of_fusion import paint_lack_of_fusion
from weldsight.simulation.defects.pores import paint_pores
from weldsight.simulation.defects.spatter import paint_spatter

PLATE_INTENSITY = 130
SIZE_PX = (192, 128)
DIAGONAL_POINTS_PX = [[40, 45], [150, 85]]
# Each painter takes two points: the ends of a linear defect, or the centers of two round ones.
PAINTERS: dict[str, Callable[[Generator, AnnotatedImage, Floats], None]] = {
    "crack": lambda rng, image, points_px: paint_crack(rng, image, *points_px),
    "lack_of_fusion": paint_lack_of_fusion,
    "pore": lambda rng, image, points_px: paint_pores(rng, image, points_px, diameter_px=16),
    "spatter": lambda rng, image, points_px: paint_spatter(rng, image, points_px, diameter_px=16),
}


def make_plate() -> AnnotatedImage:
    return AnnotatedImage.from_pixels(np.full((*SIZE_PX[::-1], 3), PLATE_INTENSITY, np.uint8))


def render_defect(label: str, seed: int, points_px: list[list[int]]) -> AnnotatedImage:
    image = make_plate()
    PAINTERS[label](np.random.default_rng(seed), image, np.array(points_px, float))
    return image


@pytest.mark.parametrize("label", PAINTERS)
def test_annotation_tightly_encloses_visible_defect(label: str) -> None:
    expected_count = 2 if label in ("pore", "spatter") else 1
    for seed in range(20):
        image = render_defect(label, seed, DIAGONAL_POINTS_PX)
        assert [annotation.label for annotation in image.marks] == [label] * expected_count
        contrast = np.abs(image.pixels.astype(int) - PLATE_INTENSITY).max(2)
        mask = np.zeros(contrast.shape, np.uint8)
        for annotation in image.marks:
            assert annotation.outline_px is not None
            cv2.fillPoly(mask, [annotation.outline_px.astype(np.int32)], 1)
        assert contrast.max() > 30
        # Stains and cast shadows extend past the outline, as they do in real annotations.
        energy = contrast**2
        assert energy[mask > 0].sum() > 0.7 * energy.sum()
        assert (contrast[mask > 0] > 10).mean() > 0.1


@pytest.mark.parametrize("label", PAINTERS)
def test_output_depends_only_on_seed(label: str) -> None:
    first, same_seed, other_seed = (
        render_defect(label, seed, DIAGONAL_POINTS_PX).pixels for seed in (1, 1, 2)
    )
    assert np.array_equal(first, same_seed)
    assert not np.array_equal(first, other_seed)


@pytest.mark.parametrize("label", PAINTERS)
def test_annotation_is_clipped_to_image(label: str) -> None:
    for seed in range(5):
        (annotation,) = render_defect(label, seed, [[188, 3], [-60, 140]]).marks
        corners_px = annotation.box_px.reshape(2, 2)
        assert ((corners_px >= 0) & (corners_px <= SIZE_PX)).all()
        assert (corners_px[1] > corners_px[0]).all()


@pytest.mark.parametrize("label", PAINTERS)
@pytest.mark.parametrize("points_px", [[[-200, -90], [-90, -80]], [[300, 50], [400, 60]]])
def test_defect_outside_image_changes_nothing(label: str, points_px: list[list[int]]) -> None:
    image = render_defect(label, 0, points_px)
    assert not image.marks
    assert (image.pixels == PLATE_INTENSITY).all()


def test_lack_of_fusion_is_bright_on_bead_side_and_dark_on_plate_side() -> None:
    for seed in range(5):
        image = render_defect("lack_of_fusion", seed, [[20, 64], [170, 64]])  # The bead is above.
        row_means = image.pixels[:, 70:120].mean((1, 2))
        assert row_means.argmax() < 64 <= row_means.argmin()


def test_distractors_are_visible_but_not_annotated() -> None:
    rng = np.random.default_rng(0)
    for _ in range(40):
        image = make_plate()
        paint_distractor(rng, image)
        assert (image.pixels != PLATE_INTENSITY).any()
        assert not image.marks
