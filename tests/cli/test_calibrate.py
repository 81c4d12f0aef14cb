"""Tests of `weldsight calibrate`."""

import json
import re
import shutil

import numpy as np
import pytest
from boards import (
    CAMERA,
    PLANE,
    RIG,
    TOOL_FROM_CAMERA,
    build_pose_table,
    compute_tool_poses,
    find_corners_cached,
    render_views,
)
from support import run_cli
from typer.testing import CliRunner

from weldsight import Rig
from weldsight.calibration import observations
from weldsight.cli.main import app
from weldsight.geometry.transforms import transform_points
from weldsight.io.images import read_image, write_image

BOARD = "--board 7x6 --square 15"


def run_calibrate(arguments):
    """Invoke the command in this process, which avoids importing the libraries for each test."""
    return CliRunner().invoke(app, ["calibrate", *arguments.split()], catch_exceptions=False)


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    images, board_poses = render_views()
    level_images, level_poses = render_views(5, tilt_deg=0)
    images_by_directory = {
        "boards": images,
        "on": render_views(6, laser=150)[0],
        "off": images[:6],
        "few": images[:2],
        "copies": images[:1] * 5,
        "level": level_images,
        "barely-tilted": render_views(5, tilt_deg=3)[0],
        "cropped": [image[:400] for image in images],
        "many": [images[0][:20, :20]] * 201,
    }
    for directory, directory_images in images_by_directory.items():
        for index, image in enumerate(directory_images, start=1):
            write_image(root / directory / f"{index}.png", image)
    tables = {"poses": compute_tool_poses(board_poses), "level": compute_tool_poses(level_poses)}
    tables |= {"short": tables["poses"][:-1], "reversed": tables["poses"][::-1]}
    for name, base_from_tool in tables.items():
        np.savetxt(root / f"{name}.csv", build_pose_table(base_from_tool, "kuka").rows, "%.4f", ",")
    (root / "broken.png").write_text("not an image")
    return root


@pytest.fixture
def rig_path(image_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(image_directory)
    monkeypatch.setattr(observations, "find_corners", find_corners_cached)
    return tmp_path / "rig.json"


def test_camera_laser_and_hand_eye_steps_build_one_rig(rig_path):
    result = run_cli("calibrate", "camera", "boards", *BOARD.split(), "--rig", rig_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"Used 8 of 8 views.*1\.png.*expect 0\.0\d+ mm", result.stdout, re.DOTALL)
    laser = json.loads(
        run_calibrate(f"laser --on on --off off {BOARD} --rig {rig_path} --json").stdout
    )
    assert (len(laser["used"]), laser["dropped"], laser["errors"]) == (6, {}, [])
    hand_eye = run_calibrate(
        f"hand-eye boards --poses poses.csv --pose-format KUKA {BOARD} --rig {rig_path}"
    )
    assert re.search(r"Expect 0\.0\d mm", hand_eye.stdout)
    # From pixels to the tool's frame, where the three steps' errors must cancel.
    calibrated, line_px = Rig.load(rig_path), np.linspace((170, 220), (470, 260), 9)
    actual_mm = transform_points(
        calibrated.require_tool_from_camera(),
        calibrated.laser_plane.intersect_rays(calibrated.camera.unproject_points(line_px)),
    )
    assert actual_mm == pytest.approx(
        transform_points(TOOL_FROM_CAMERA, PLANE.intersect_rays(CAMERA.unproject_points(line_px))),
        abs=0.1,
    )
    for step in ("camera", "laser", "hand-eye"):
        assert read_image(rig_path.with_name(f"rig-{step}-residuals.png")).std() > 10


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("camera few", "too few views: 2 of 2"),
        ("camera copies", "too similar to 1.png"),
        ("camera level", "too similar"),
        ("camera barely-tilted", "tilt varies by only"),
        ("camera few --board 8x7", "Use --board 7x6"),
        ("camera few --board 6x6", "Use --board 7x6"),
        ("camera few --charuco", "no ChArUco board"),
        ("camera boards cropped", "images of one size"),
        ("camera few broken.png", "broken.png: not a readable image"),
        ("camera absent", "no such file"),
        ("camera many", "more than 200 images"),
        ("laser --on on/1.png", "too few views: 1 of 1"),
        ("laser --on off", "too few images show the laser"),
        ("laser --on on --off few", "different numbers"),
        ("laser --on cropped", "640 x 400 px, but"),
        ("hand-eye cropped --poses poses.csv --pose-format kuka", "640 x 400 px, but"),
        ("hand-eye boards --poses short.csv --pose-format kuka", "7 poses, but there are 8"),
        ("hand-eye boards --poses reversed.csv --pose-format kuka", "reverse order"),
        ("hand-eye boards --poses poses.csv --pose-format fanuc", "fit --pose-format kuka"),
        ("hand-eye boards --poses poses.csv --pose-format abb", "fits --pose-format kuka"),
        ("hand-eye level --poses level.csv --pose-format kuka", "one axis only"),
    ],
)
def test_invalid_input_reports_cause_and_keeps_rig(rig_path, arguments, expected_error):
    RIG.with_parts(laser_plane=PLANE).save(rig_path)
    before = rig_path.read_bytes()
    step, options = arguments.split(maxsplit=1)
    result = run_calibrate(f"{step} {BOARD} {options} --rig {rig_path}")
    assert (result.exit_code, result.stdout) == (1, "")
    assert expected_error in result.stderr
    assert (rig_path.read_bytes(), list(rig_path.parent.iterdir())) == (before, [rig_path])


def test_non_rig_file_is_not_overwritten(rig_path):
    rig_path.write_text('{"name": "something else"}')
    assert "not a rig file" in run_calibrate(f"camera boards {BOARD} --rig {rig_path}").stderr
    assert rig_path.read_text() == '{"name": "something else"}'


def test_laser_step_requires_calibrated_camera(rig_path):
    assert (
        "weldsight calibrate camera"
        in run_calibrate(f"laser --on on {BOARD} --rig {rig_path}").stderr
    )
    assert not rig_path.exists()


def test_new_camera_removes_dependent_calibrations(rig_path):
    Rig(camera=CAMERA.model_copy(update={"rms_px": None}), laser_plane=PLANE).save(rig_path)
    file = rig_path.with_name("camera.json")
    file.write_text(json.dumps({"K": CAMERA.matrix, "D": CAMERA.distortion}))
    assert run_calibrate(f"import {file} --size 640x480 --rig {rig_path}").exit_code == 0
    assert Rig.load(rig_path).laser_plane == PLANE
    before = rig_path.read_bytes()
    file.write_text(file.read_text().replace("800", "810"))
    removal = run_calibrate(f"import {file} --size 640x480 --rig {rig_path}").stdout
    assert re.search(
        r"Removed .*: laser_plane\..*\n.*\nWrote .*rig\.json, .*rig\.old1\.json", removal
    )
    assert (Rig.load(rig_path).camera.matrix[0][0], Rig.load(rig_path).laser_plane) == (810, None)
    assert rig_path.with_name("rig.old1.json").read_bytes() == before


def save_rig_with_board(path, **parts):
    RIG.with_parts(board_geometry={"columns": 7, "rows": 6, "square_mm": 15}, **parts).save(path)


def test_later_step_defaults_to_stored_board(rig_path):
    run_calibrate(f"camera boards {BOARD} --rig {rig_path}")
    assert run_calibrate(f"laser --on on --rig {rig_path}").exit_code == 0
    assert Rig.load(rig_path).laser_plane.distance_mm == pytest.approx(PLANE.distance_mm, abs=0.3)
    assert not list(rig_path.parent.glob("*.old*"))


@pytest.mark.parametrize(
    "step",
    [
        "laser --on on",
        "hand-eye boards --poses poses.csv --pose-format kuka",
        "stereo --left off --right on",
    ],
)
@pytest.mark.parametrize("option", ["--square 12.5", "--board 9x6", "--charuco"])
def test_later_step_rejects_another_board(rig_path, step, option):
    save_rig_with_board(rig_path)
    result = run_calibrate(f"{step} {option} --rig {rig_path}")
    assert result.exit_code == 1
    assert re.search("calibrated with --board 7x6 --square 15, but.*--new-board", result.stderr)


def test_new_board_replaces_stored_board_and_keeps_backup(rig_path):
    save_rig_with_board(rig_path, laser_plane=PLANE)
    before = rig_path.read_bytes()
    assert run_calibrate(f"laser --on on --new-board --rig {rig_path}").exit_code == 2
    assert run_calibrate(f"laser --on on --square 30 --new-board --rig {rig_path}").exit_code == 0
    assert Rig.load(rig_path).board_geometry.square_mm == 30
    assert Rig.load(rig_path).laser_plane.distance_mm == pytest.approx(
        2 * PLANE.distance_mm, abs=0.3
    )
    assert rig_path.with_name("rig.old1.json").read_bytes() == before


def test_board_options_are_required_without_stored_board(rig_path):
    RIG.save(rig_path)
    result = run_calibrate(f"laser --on on --board 7x6 --rig {rig_path}")
    assert (result.exit_code, "--square" in result.stderr) == (2, True)


def test_correcting_square_in_camera_step_removes_scaled_results(rig_path):
    run_calibrate(f"camera boards --board 7x6 --square 12.5 --rig {rig_path}")
    Rig.load(rig_path).with_parts(laser_plane=PLANE).save(rig_path)
    assert (
        "measured with --square 12.5"
        in run_calibrate(f"camera boards {BOARD} --rig {rig_path}").stdout
    )
    assert Rig.load(rig_path).laser_plane is None


@pytest.mark.parametrize(("content", "exit_code"), [("1x4", 0), ("thumbnail", 0), ("text", 1)])
def test_broken_image_is_dropped_with_its_pose(rig_path, content, exit_code):
    save_rig_with_board(rig_path)
    images = shutil.copytree("boards", rig_path.parent / "images")
    if content == "text":
        (images / "1.png").write_text("no image")
    else:
        write_image(images / "1.png", np.zeros((4, 1) if content == "1x4" else (48, 64), np.uint8))
    result = run_calibrate(
        f"hand-eye {images} --poses poses.csv --pose-format kuka --rig {rig_path} --json"
    )
    assert (result.exit_code, list(json.loads(result.stdout)["dropped"])) == (exit_code, ["1.png"])
    assert Rig.load(rig_path).require_tool_from_camera() == pytest.approx(TOOL_FROM_CAMERA, abs=0.3)
    assert 0 < Rig.load(rig_path).compute_hand_eye_sigma_mm(np.array([0, 0, 290.0])) < 0.3


def test_own_plot_beside_images_is_not_a_view(rig_path):
    shutil.copytree("on", rig_path.parent, dirs_exist_ok=True)
    save_rig_with_board(rig_path)
    for _ in range(2):
        assert (
            "Used 6 of 6" in run_calibrate(f"laser --on {rig_path.parent} --rig {rig_path}").stdout
        )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("rig-camera-residuals.png", f"camera boards {BOARD} --rig {{}}/rig.json"),
        ("a.pdf", "board -o {}/a.pdf"),
    ],
)
def test_foreign_file_is_not_overwritten(rig_path, name, arguments):
    (foreign := rig_path.with_name(name)).write_text("foreign")
    assert run_calibrate(arguments.format(rig_path.parent)).exit_code == 1
    assert (foreign.read_text(), list(rig_path.parent.iterdir())) == ("foreign", [foreign])


def test_import_adds_plane_and_hand_eye(rig_path):
    RIG.save(rig_path)
    np.savetxt(plane := rig_path.with_name("plane.txt"), [0, -0.8 / 0.6, 280])
    np.savetxt(hand_eye := rig_path.with_name("eye.txt"), TOOL_FROM_CAMERA)
    assert "as z=ax+by+c" in run_calibrate(f"import {plane} --rig {rig_path}").stdout
    assert "--direction" in run_calibrate(f"import {hand_eye} --rig {rig_path}").stderr
    assert (
        "does not apply" in run_calibrate(f"import {hand_eye} --size 9x9 --rig {rig_path}").stderr
    )
    run_calibrate(f"import {hand_eye} --direction tool-from-camera --sigma 1.5 --rig {rig_path}")
    imported = Rig.load(rig_path)
    assert imported.laser_plane.distance_mm == pytest.approx(PLANE.distance_mm)
    assert imported.require_tool_from_camera() == pytest.approx(TOOL_FROM_CAMERA)
    assert imported.compute_hand_eye_sigma_mm(np.ones(3)) == 1.5


def test_board_pdf_has_true_paper_size(tmp_path):
    assert "A4" in run_calibrate(f"board --charuco -o {tmp_path}/board.pdf").stdout
    box_pt = re.search(rb"/MediaBox \[(.*?)\]", (tmp_path / "board.pdf").read_bytes())[1]
    assert np.array(box_pt.split(), float) * 25.4 / 72 == pytest.approx((0, 0, 297, 210))
    assert run_calibrate(f"board -o {tmp_path}/board.png").exit_code == 2
