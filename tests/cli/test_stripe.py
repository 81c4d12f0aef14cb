"""Tests of `weldsight stripe`."""

import json

import numpy as np
import pytest
from support import invoke_cli, read_csv_rows, run_cli, simulate_stripe_scene

from weldsight.io.images import read_image, write_image
from weldsight.io.video import open_video_writer, read_video

SCENE = simulate_stripe_scene()


@pytest.fixture
def frame_directory(tmp_path):
    write_image(tmp_path / "in/weld.png", SCENE.frame)
    write_image(tmp_path / "in/dark.png", 0 * SCENE.frame)
    return tmp_path / "in"


def test_images_and_video_give_tables_overlays_and_masks(frame_directory, tmp_path, finder):
    with open_video_writer(frame_directory / "pass.mp4") as append:
        for _ in range(3):
            append(np.dstack([SCENE.frame] * 3))
    output_directory = tmp_path / "out"
    options = ("--masks", "--full-size", "--uncertainty-maps")
    result = run_cli("stripe", frame_directory, "-o", output_directory, *options)
    assert (result.returncode, result.stderr) == (0, "")
    assert "centerline.csv" in result.stdout
    assert [
        (row["frame"], row["status"]) for row in read_csv_rows(output_directory / "frames.csv")
    ] == [
        ("dark.png", "lost"),
        *((f"pass.mp4:{index}", "ok") for index in range(3)),
        ("weld.png", "ok"),
    ]
    rows = [
        row
        for row in read_csv_rows(output_directory / "centerline.csv")
        if row["frame"] == "weld.png"
    ]
    points_px = np.array([(row["x_px"], row["y_px"]) for row in rows], float)
    assert points_px == pytest.approx(finder(SCENE.frame).points_px, abs=0.02)
    x, y = points_px[400].round().astype(int)
    red, _, blue = read_image(output_directory / "overlays/weld.png.jpg")[y, x].astype(int)
    assert blue > red + 50
    assert read_image(output_directory / "masks/weld.png.png")[y, x] == 255
    assert len(list(read_video(output_directory / "overlays/pass.mp4.mp4"))) == 3
    for name in ("stage1-masks", "vacuity-maps", "stage2-masks"):
        paths = sorted((output_directory / name).iterdir())
        assert [path.name for path in paths] == [
            path.name for path in sorted((output_directory / "masks").iterdir())
        ]
        assert read_image(paths[-1]).shape == SCENE.frame.shape
    assert read_image(output_directory / "stage2-masks/weld.png.png")[y, x] == 255


def test_lost_frames_state_their_cause(frame_directory, tmp_path):
    twins = np.maximum(SCENE.frame, np.roll(SCENE.frame, 40, axis=0))
    write_image(frame_directory / "twins.png", twins)
    result = invoke_cli(
        "stripe", frame_directory, "-o", tmp_path / "out", "--json", "--no-overlays"
    )
    assert json.loads(result.stdout)["causes"] == {"no_stripe": 1, "multiple_stripes": 1}
    rows = read_csv_rows(tmp_path / "out/frames.csv")
    assert [(row["cause"], row["systematic_sigma_px"]) for row in rows] == [
        ("no_stripe", ""),
        ("multiple_stripes", ""),
        ("", "0.00"),
    ]


def test_unreadable_files_are_reported_and_others_processed(frame_directory, tmp_path):
    (frame_directory / "broken.png").write_bytes(b"not an image")
    (frame_directory / "broken.avi").write_bytes(b"no video")
    result = run_cli(
        "stripe", frame_directory, tmp_path / "absent.png", "-o", tmp_path / "out", "--json"
    )
    assert result.returncode == 1
    assert all(name in result.stderr for name in ("broken.png", "broken.avi", "absent.png"))
    summary = json.loads(result.stdout)
    assert (summary["frames"], summary["ok"], len(summary["errors"])) == (2, 1, 3)


@pytest.mark.parametrize(
    ("options", "exit_code", "expected_error"),
    [
        (["--roi", "0,0,2000,100"], 1, "within 0,0,960,720"),
        (["--roi", "0,0,20"], 2, "4 whole numbers"),
        (["--model", "nothing"], 1, "fast, paper"),
    ],
)
def test_failed_run_keeps_earlier_results(
    frame_directory, tmp_path, options, exit_code, expected_error
):
    earlier_table = b"frame,status,coverage,orientation\r\nearlier.png,lost,0.000,horizontal\r\n"
    (tmp_path / "frames.csv").write_bytes(earlier_table)
    result = invoke_cli("stripe", frame_directory, "-o", tmp_path, *options)
    assert result.returncode == exit_code
    assert expected_error in result.stderr
    assert (tmp_path / "frames.csv").read_bytes() == earlier_table


def test_empty_directory_is_an_error(tmp_path):
    result = invoke_cli("stripe", tmp_path, "-o", tmp_path / "out")
    assert result.returncode == 1
    assert "no images or videos" in result.stderr
    assert list(tmp_path.iterdir()) == []
