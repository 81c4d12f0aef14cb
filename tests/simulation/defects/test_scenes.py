"""Tests of simulated weld images, sequences and datasets."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from weldsight.annotations import AnnotatedImage, Annotation, stack_boxes
from weldsight.cli.simulate import app
from weldsight.simulation.defects.beads import add_excess_metal, sample_bead_path, sample_relief
from weldsight.simulation.defects.scenes import DEFECT_CLASSES, add_disturbances, simulate_weld
from weldsight.simulation.defects.sequences import pass_over
from weldsight.simulation.defects.surface_finish import METALS

SIZE = (256, 192)


@pytest.mark.parametrize("seed", range(6))
def test_relief_follows_bead_path(seed: int) -> None:
    rng = np.random.default_rng(seed)
    bead = sample_bead_path(rng, (400, 320))
    relief = sample_relief(rng, bead, stacked_dimes=seed % 2 == 0)
    along_px = np.linspace(*bead.compute_visible_span_px(), 40)[10:-10]

    def get_values(values: np.ndarray, side: float) -> np.ndarray:
        x, y = bead.compute_points_px(along_px, side).astype(int).T
        return values[y, x]

    for side in (-1, 1):
        # A pixel's center is up to 0.7 px from the point, and ripples move a toe by about 1 px.
        assert np.abs(get_values(relief.toe_distance_px, side)).max() < 2.5
    assert get_values(relief.toe_distance_px, side=0).max() < -0.4 * bead.width_px
    center_height_px = get_values(relief.height_px, side=0).mean()
    toe_height_px = get_values(relief.height_px, side=1).mean()
    assert center_height_px > toe_height_px - 0.05 * bead.width_px


def test_excess_metal_raises_surface_inside_its_annotation() -> None:
    rng = np.random.default_rng(1)
    relief = sample_relief(rng, sample_bead_path(rng, SIZE), stacked_dimes=False)
    original_height_px = relief.height_px.copy()
    add_excess_metal(rng, relief, float(np.mean(relief.bead.compute_visible_span_px())))
    rows, columns = np.nonzero(relief.height_px - original_height_px > 0.01)
    expected_box_px = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    (annotation,) = relief.annotations
    assert annotation.box_px == pytest.approx(expected_box_px, abs=1.5)


@pytest.mark.parametrize("label", DEFECT_CLASSES)
@pytest.mark.parametrize("metal", METALS)
def test_weld_has_only_requested_defect(metal: str, label: str) -> None:
    image = simulate_weld(np.random.default_rng(len(metal + label)), SIZE, metal, [label])
    assert (image.pixels.shape, image.pixels.dtype) == ((192, 256, 3), np.uint8)
    assert {annotation.label for annotation in image.marks} == {label}
    corners_px = stack_boxes(image.marks).reshape(-1, 2)
    assert ((corners_px >= 0) & (corners_px <= SIZE)).all()
    assert not image.hidden.any()


def test_defect_free_weld_is_reproducible() -> None:
    first, second = (simulate_weld(np.random.default_rng(3), SIZE, defects=()) for _ in range(2))
    assert first.marks == []
    assert np.array_equal(first.pixels, second.pixels)


def test_unknown_metal_or_defect_is_rejected() -> None:
    with pytest.raises(ValueError, match="brass"):
        simulate_weld(np.random.default_rng(0), SIZE, metal="brass")
    with pytest.raises(ValueError, match="rust"):
        simulate_weld(np.random.default_rng(0), SIZE, defects=["rust"])


def test_disturbances_occlude_some_images_and_keep_annotations() -> None:
    rng = np.random.default_rng(2)
    original = simulate_weld(rng, SIZE, defects=["crack"])
    images = [AnnotatedImage.from_pixels(original.pixels.copy(), original.marks) for _ in range(12)]
    for image in images:
        add_disturbances(rng, image)
        assert image.marks == original.marks
        assert not np.array_equal(image.pixels, original.pixels)
    assert 0 < sum(image.hidden.any() for image in images) < len(images)


@pytest.mark.parametrize("seed", range(3))
def test_annotation_follows_defect_through_sequence_and_under_torch(seed: int) -> None:
    pixels = np.full((192, 256, 3), 200, np.uint8)
    pixels[70:82, 100:116] = 0
    pore = Annotation("pore", np.array([100.0, 70, 116, 82]))
    image = AnnotatedImage.from_pixels(pixels.copy(), [pore])
    occluded_fractions, errors_px = [], []
    for frame in pass_over(np.random.default_rng(seed), image, 12):
        (annotation,) = frame.marks
        corners_px = annotation.box_px.reshape(2, 2)
        assert corners_px[1] - corners_px[0] == pytest.approx([16, 12], abs=1)
        x0, y0, x1, y1 = annotation.box_px.round().astype(int)
        occluded_fractions.append(frame.hidden[y0:y1, x0:x1].mean())
        patch = frame.pixels[y0 - 6 : y1 + 6, x0 - 6 : x1 + 6, 1]
        dark_indices = np.argwhere(patch < (int(patch.min()) + int(patch.max())) / 2)
        if len(dark_indices):
            centroid_px = dark_indices.mean(0)[::-1] + np.array([x0, y0]) - 5.5
            errors_px.append(np.abs(centroid_px - corners_px.mean(0)).max())
        else:
            errors_px.append(np.inf)
    assert min(occluded_fractions) == 0
    assert max(occluded_fractions) > 0.8
    # The camera moves by up to 2 px, and thresholding locates an edge to half a pixel.
    assert np.median(errors_px) < 0.6
    assert np.array_equal(image.pixels, pixels)


def test_command_writes_yolo_dataset_and_does_not_overwrite_it(tmp_path: Path) -> None:
    arguments = ["defects", "-o", str(tmp_path), "--count", "5", "--size", "160x128", "--json"]
    result = CliRunner().invoke(app, [*arguments, "--frames", "3"])
    assert json.loads(result.stdout)["frames"] == 15
    config = yaml.safe_load((tmp_path / "data.yaml").read_text())
    assert config["names"] == list(DEFECT_CLASSES)
    validation_names = sorted(path.name for path in (tmp_path / config["val"]).iterdir())
    assert validation_names == [f"00004_000{index}.jpg" for index in range(3)]

    label_paths = sorted(tmp_path.glob("*/labels/*.txt"))
    image_paths = sorted(tmp_path.glob("*/*/*.jpg"))
    assert [path.stem for path in label_paths] == [path.stem for path in image_paths]
    rows = [line.split() for path in label_paths for line in path.read_text().splitlines()]
    assert rows
    for class_id, *coordinates in rows:
        assert int(class_id) in range(len(DEFECT_CLASSES))
        assert len(coordinates) in range(6, 10_000, 2)
        assert all(0 <= float(coordinate) <= 1 for coordinate in coordinates)
    masks = [cv2.imread(str(path)) for path in tmp_path.glob("*/hidden/*.png")]
    assert masks
    assert all(set(np.unique(mask)) == {0, 255} for mask in masks)

    second_result = CliRunner().invoke(app, arguments)
    assert second_result.exit_code == 1
    assert "already exists" in second_result.stderr
