"""Tests of how commands treat existing files in the output directory."""

import json
import resource
import shutil

import numpy as np
import pytest
from support import draw_gaussian_line, read_csv_rows
from typer.testing import CliRunner

import weldsight
from weldsight.cli.main import app
from weldsight.inspection.report import write_report
from weldsight.io.images import read_image, write_image
from weldsight.io.output.manifest import MANIFEST_NAME
from weldsight.io.video import open_video_writer

FRAME = draw_gaussian_line(np.full(160, 60.0), 120)
INSPECT = "inspect --scan scan/frames --rig scan/rig.json --scan-step 5 --level C -o out"


def run_command(arguments, status=0):
    result = CliRunner().invoke(app, arguments.split(), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def list_names(directory):
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    names = (path.relative_to(directory).as_posix() for path in paths)
    return sorted(name for name in names if not name.startswith("previous-runs"))


def write_video(path, frame_count=3):
    with open_video_writer(path) as append:
        for _ in range(frame_count):
            append(np.dstack([FRAME] * 3))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / "a.png", FRAME)
    write_image(tmp_path / "b.png", FRAME)


@pytest.fixture(scope="module")
def inspected_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inspected")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        run_command("simulate scan -o scan --length 10 --step 5")
        run_command(f"{INSPECT} --thickness 8")
    return directory


@pytest.fixture(params=["with_manifest", "without_manifest"])
def earlier_report(request, inspected_directory, tmp_path):
    shutil.copytree(inspected_directory, tmp_path, dirs_exist_ok=True)
    if request.param == "without_manifest":
        (tmp_path / "out" / MANIFEST_NAME).unlink()
    return (tmp_path / "out/report.html").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "status", "expected_names"),
    [
        (f"{INSPECT} --thickness 9", 0, ["findings.csv", "profile.csv", "report.html"]),
        (f"{INSPECT} --thickness 8 --limits missing.toml", 1, []),
        (f"{INSPECT} --thickness 8 --left a.png", 2, []),
        (f"{INSPECT} --thickness eight", 2, []),
        (f"{INSPECT} --thickness", 2, []),
        ("inspect --no-such-option 1 --output=out", 2, []),
        ("stripe a.png -o out --no-overlays", 0, ["centerline.csv", "frames.csv"]),
        ("detect missing.png -o out", 1, []),
    ],
)
def test_earlier_report_is_archived(tmp_path, earlier_report, arguments, status, expected_names):
    assert "previous-runs" in run_command(arguments, status).stderr
    assert list_names(tmp_path / "out") == expected_names
    (archive,) = (tmp_path / "out/previous-runs").iterdir()
    assert list_names(archive) == ["findings.csv", "profile.csv", "report.html"]
    assert (archive / "report.html").read_bytes() == earlier_report


def test_help_leaves_the_report_in_place(tmp_path, earlier_report):
    run_command("inspect -o out --help")
    assert (tmp_path / "out/report.html").read_bytes() == earlier_report


def test_write_report_archives_a_report_and_keeps_a_foreign_file(tmp_path, earlier_report):
    gauge = weldsight.BeadGauge(weldsight.Rig.load("scan/rig.json"))
    for path in sorted((tmp_path / "scan/frames").iterdir()):
        gauge.add(read_image(path), path.name)
    inspection = weldsight.judge(weldsight.Criteria(8, "C"), None, gauge.result(5))
    assert all(path.is_file() for path in write_report(inspection, "out"))
    (archived,) = tmp_path.glob("out/previous-runs/*/report.html")
    assert archived.read_bytes() == earlier_report
    (tmp_path / "findings.csv").write_text("mine")
    with pytest.raises(weldsight.WeldsightError, match=r"findings\.csv: already exists"):
        write_report(inspection, tmp_path)
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("first_command", "has_manifest"), [("stripe", True), ("stripe", False), ("detect", False)]
)
def test_rerun_leaves_no_stale_file(tmp_path, first_command, has_manifest):
    run_command(f"{first_command} a.png -o out --masks")
    if not has_manifest:
        (tmp_path / "out" / MANIFEST_NAME).unlink()
    write_image(tmp_path / "out/overlays/mine.jpg", FRAME)
    paths = json.loads(run_command("stripe b.png -o out --json").stdout)["files"]
    assert paths == ["out/centerline.csv", "out/frames.csv", "out/overlays"]
    expected_names = ["centerline.csv", "frames.csv", "overlays/b.png.jpg", "overlays/mine.jpg"]
    assert list_names(tmp_path / "out") == expected_names


def test_output_directory_may_be_the_input_directory(tmp_path):
    for _ in range(2):
        run_command("stripe . -o . --masks")
        assert [row["frame"] for row in read_csv_rows(tmp_path / "frames.csv")] == [
            "a.png",
            "b.png",
        ]
    assert "is an input" in run_command("stripe overlays -o .", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("stripe a.png -o .", "frames.csv"),
        ("detect a.png -o .", "detections.csv"),
        (f"{INSPECT} --thickness 8 -o .", "report.html"),
        ("replay clip.weldrec --log -o .", "log.csv"),
        ("simulate weld -o .", "weld.csv"),
        ("simulate stripe -o .", "truth.csv"),
        ("simulate defects -o .", "data.yaml"),
        ("simulate stereo -o . --size 128x128", "rig.json"),
        ("simulate scan -o .", "poses.csv"),
        ("demo -o .", "weldsight-demo.html"),
        ("export -o mine.onnx", "mine.onnx"),
        ("evaluate data --task defects -o .", "precision-recall.png"),
        ("train stripe simulated -o .", "history.csv"),
        ("train defects data -o .", "model.onnx"),
    ],
)
def test_no_command_replaces_a_foreign_file(tmp_path, arguments, name):
    (tmp_path / name).write_text("mine")
    assert f"{name}: already exists" in run_command(arguments, status=1).stderr
    assert (tmp_path / name).read_text() == "mine"
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(["a.png", "b.png", name])


@pytest.mark.parametrize("source_name", ["b.png", "b.mp4"])
def test_write_error_keeps_the_earlier_run(tmp_path, source_name):
    write_video(tmp_path / "b.mp4", frame_count=30)
    run_command("stripe a.png -o out")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        result = run_command(f"stripe {source_name} -o out", status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "free space" in result.stderr
    assert list_names(tmp_path / "out") == ["centerline.csv", "frames.csv", "overlays/a.png.jpg"]
    assert [row["frame"] for row in read_csv_rows(tmp_path / "out/frames.csv")] == ["a.png"]


def test_truncated_overlay_video_is_an_error(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="could not be written completely"):
            write_video(tmp_path / "b.mp4", frame_count=30)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not (tmp_path / "b.mp4").exists()


def test_overlong_name_fails_that_file_alone(tmp_path):
    long_names = ["a" * 251 + ".png", "\N{CJK UNIFIED IDEOGRAPH-710A}" * 83 + ".mp4"]
    write_image(tmp_path / long_names[0], FRAME)
    write_video(tmp_path / long_names[1])
    result = run_command("stripe . -o out --masks --json", status=1)
    errors = json.loads(result.stdout)["errors"]
    assert {error.partition(":")[0] for error in errors} == set(long_names)
    assert len(read_csv_rows(tmp_path / "out/frames.csv")) == 6
    assert list_names(tmp_path / "out/overlays") == ["a.png.jpg", "b.png.jpg"]
