"""Tests of `weldsight detect`."""

import json

import numpy as np
import pytest
from support import invoke_cli, read_csv_rows, run_cli, simulate_weld_image

from weldsight.io.images import read_occlusion_mask, write_image
from weldsight.io.video import open_video_writer
from weldsight.simulation.defects.sequences import pass_over


def test_detect_writes_tables_and_overlays_despite_unreadable_file(tmp_path, detector):
    samples = {
        "=crack.png": simulate_weld_image("crack"),
        "toe.png": simulate_weld_image("lack_of_fusion"),
    }
    for name, sample in samples.items():
        write_image(tmp_path / "in" / name, sample.pixels)
    (tmp_path / "in/broken.jpg").write_text("not an image")
    result = run_cli(
        "detect", tmp_path / "in", "-o", output_directory := tmp_path / "out", "--masks"
    )
    assert (result.returncode, "broken.jpg" in result.stderr) == (1, True)
    assert "lack_of_fusion (learned from simulation)" in result.stdout
    rows = read_csv_rows(output_directory / "detections.csv")
    assert (rows[0]["frame"], rows[0]["label"], rows[0]["occlusion"]) == (
        "./=crack.png",
        "crack",
        "none",
    )
    box_px = [float(rows[0][f"{corner}_px"]) for corner in ("x0", "y0", "x1", "y1")]
    assert box_px == pytest.approx(detector(samples["=crack.png"].pixels).boxes_px[0], abs=0.06)
    assert {row["label"] for row in rows if row["learned_from"] == "simulation"} == {
        "lack_of_fusion"
    }
    assert [row["status"] for row in read_csv_rows(output_directory / "frames.csv")] == [
        "defects"
    ] * 2
    assert len(read_csv_rows(output_directory / "outlines.csv")) > 20
    assert read_occlusion_mask(output_directory / "hidden/toe.png.png").mean() < 0.02
    assert len(list((output_directory / "overlays").iterdir())) == 2


def test_video_and_sequence_option_recover_occluded_regions(tmp_path):
    frames = list(pass_over(np.random.default_rng(2), simulate_weld_image("crack"), 5))
    with open_video_writer(tmp_path / "weld.mp4") as append:
        for index, frame in enumerate(frames):
            append(frame.pixels)
            write_image(tmp_path / f"stills/{index}.png", frame.pixels)

    def measure_occluded_fractions(*arguments):
        result = invoke_cli("detect", *arguments, "-o", tmp_path, "--json", "--no-overlays")
        fractions = [float(row["occluded_share"]) for row in read_csv_rows(tmp_path / "frames.csv")]
        assert json.loads(result.stdout)["frames"] == len(fractions)
        return np.reshape(fractions, (-1, 5)).mean(1)

    stills, video = measure_occluded_fractions(tmp_path / "stills", tmp_path / "weld.mp4")
    assert max(video, *measure_occluded_fractions(tmp_path / "stills", "--sequence")) < 0.4 * stills
