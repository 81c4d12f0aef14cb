"""Tests of `weldsight prelabel`."""

import json

import numpy as np
import pytest
from support import draw_gaussian_line, simulate_weld_image
from typer.testing import CliRunner

from weldsight.cli.main import app
from weldsight.io.datasets.detection.dataset import read_detection_dataset
from weldsight.io.datasets.stripe_dataset import read_stripe_dataset
from weldsight.io.images import read_image, write_image
from weldsight.io.video import open_video_writer


def run_prelabel(*arguments, exit_code=0):
    result = CliRunner().invoke(
        app, ["prelabel", *map(str, arguments), "--json"], catch_exceptions=False
    )
    assert result.exit_code == exit_code
    return json.loads(result.stdout)


def draw_groove(row_px):
    return draw_gaussian_line(row_px + np.maximum(0, 40 - 0.6 * np.abs(np.arange(400) - 200)), 300)


def test_video_gives_diverse_frames_with_trainable_labels(tmp_path):
    rng = np.random.default_rng(0)
    with open_video_writer(video := tmp_path / "weld.mp4") as append:
        for row_px in [None] * 10 + [50] * 10 + [120, 200]:
            frame = rng.integers(0, 4, (300, 400), np.uint8) + (
                draw_groove(row_px) if row_px else 0
            )
            append(np.dstack([frame] * 3))
    summary = run_prelabel(video, "-o", output_directory := tmp_path / "labels", "--count", 3)
    assert (summary["frames"], summary["written"], summary["empty"]) == (22, 3, 0)
    rows_px = []
    for image, mask in read_stripe_dataset(output_directory):
        assert mask.any(axis=0).mean() > 0.95
        assert image[mask].mean() > 100
        rows_px.append(np.flatnonzero(mask[:, 20]).mean())
    assert rows_px == pytest.approx([50, 120, 200], abs=1)
    for path in output_directory.glob("*.json"):
        (shape,) = json.loads(path.read_text())["shapes"]
        assert (shape["shape_type"], len(shape["points"]) <= 10) == ("linestrip", True)


def test_second_run_keeps_corrections_and_adds_new_frames(tmp_path):
    for day, row_px in enumerate((50, 120, 200)):
        write_image(tmp_path / f"day{day}/0001.png", draw_groove(row_px))
    run_prelabel(tmp_path / "day0", "-o", output_directory := tmp_path / "labels")
    (corrected,) = output_directory.glob("*.json")
    corrected.write_text("corrected")
    assert run_prelabel(tmp_path / "day0", "-o", output_directory)["already_labelled"] == 1
    assert run_prelabel(tmp_path / "day1", "-o", output_directory)["written"] == 1
    assert run_prelabel(*tmp_path.glob("day*"), "-o", output_directory)["written"] == 1
    assert (corrected.read_text(), len([*output_directory.glob("*.json")])) == ("corrected", 3)


def test_twelve_bit_vertical_frame_is_cropped_and_converted(tmp_path):
    write_image(tmp_path / "in/Mono12.png", draw_groove(120).T.astype(np.uint16) * 16)
    (tmp_path / "in/broken.png").write_text("not an image")
    summary = run_prelabel(
        tmp_path / "in",
        "-o",
        output_directory := tmp_path / "out",
        "--roi",
        "60,0,260,400",
        exit_code=1,
    )
    assert "broken.png" in summary["errors"][0]
    ((image, mask),) = read_stripe_dataset(output_directory)
    assert (image.shape, image.dtype, image.max()) == ((400, 200), np.uint8, 199)
    assert np.flatnonzero(mask[20]).mean() == pytest.approx(60, abs=1)


def test_defect_labels_load_as_dataset(tmp_path, detector):
    write_image(tmp_path / "in/a.b.png", pixels := simulate_weld_image("crack").pixels)
    run_prelabel(tmp_path / "in", "-o", tmp_path / "out", "--task", "defects")
    (sample,) = read_detection_dataset(tmp_path / "out").train
    assert (read_image(sample.path) == pixels).all()
    assert sample.annotations[0].label == "crack"
    assert sample.annotations[0].box_px == pytest.approx(detector(pixels).boxes_px[0], abs=2)


def test_input_directory_is_rejected_as_output(tmp_path):
    write_image(tmp_path / "a.png", draw_groove(50))
    assert (
        "contains the input frames"
        in run_prelabel(tmp_path, "-o", tmp_path, exit_code=1)["errors"][0]
    )
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]
