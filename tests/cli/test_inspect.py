"""Tests of `weldsight inspect`."""

import json
import shutil

import pytest
from support import RIG, invoke_cli, read_csv_rows, run_cli
from typer.testing import CliRunner

from weldsight.cli.main import app


@pytest.fixture(scope="module")
def weld_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("weld")
    invoke_cli(
        "simulate", "stereo", "-o", directory, "--frames", 3, "--size", "768x448", "--seed", 2
    )
    invoke_cli(
        "simulate", "scan", "-o", directory / "scan", "--length", 10, "--step", 1, "--seed", 1
    )
    RIG.save(directory / "one-camera.json")
    shutil.copytree(
        directory / "right", directory / "short", ignore=shutil.ignore_patterns("0002*")
    )
    return directory


def test_stereo_pairs_and_laser_scan_give_one_report(weld_directory, tmp_path):
    result = run_cli(
        *("inspect", "--left", "left", "--right", "right", "--rig", "rig.json"),
        *("--poses", "poses.csv", "--pose-format", "kuka", "--scan", "scan/frames"),
        *("--scan-rig", "scan/rig.json", "--scan-poses", "scan/poses.csv"),
        *("--thickness", 8, "--level", "b", "--pipe", "--weld-length", 500),
        *("-o", tmp_path, "--json"),
        cwd=weld_directory,
    )
    summary, rows = json.loads(result.stdout), read_csv_rows(tmp_path / "findings.csv")
    assert (result.returncode, summary["verdict"]) == (0, "reject")
    assert (summary["pairs"], summary["laser_frames"]) == (
        3,
        len(read_csv_rows(tmp_path / "profile.csv")),
    )
    assert {row["source"] for row in rows} == {"stereo", "laser"}
    assert "500 mm are required" in " ".join(summary["reasons"])
    assert "weld around a pipe</dd>" in (tmp_path / "report.html").read_text("utf-8")
    assert "certification" in (tmp_path / "report.html").read_text("utf-8")
    expected = next(
        row for row in read_csv_rows(weld_directory / "truth.csv") if row["label"] == "pore"
    )
    names = ("base_x_mm", "base_y_mm", "base_z_mm", "diameter_mm")
    actual = [[float(row[name]) for name in names] for row in rows if row["diameter_mm"]]
    assert actual.count(pytest.approx([float(expected[name]) for name in names], abs=0.3)) == 1


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_error"),
    [
        ("--left right --right left", 1, "swapped"),
        ("--left left --right short", 1, "unequal counts"),
        ("--left left/0000.png --right scan/frames/*", 1, "unequal sizes"),
        ("--left left --right right --rig one-camera.json", 1, "calibrate stereo"),
        ("--left left --right right --material aluminium", 1, "ISO 10042"),
        ("--left left --right right --thickness 8000", 1, "to 300 mm, got 8000"),
        ("--scan scan/frames --scan-step 1", 1, "no laser plane"),
        ("--left left", 2, "both"),
        ("--scan scan/frames", 2, "--scan-step"),
        ("--scan scan/frames --scan-step 0", 2, "must be > 0"),
        ("--left left --right right --poses poses.csv", 2, "--pose-format"),
    ],
)
def test_invalid_input_reports_cause_and_writes_nothing(
    weld_directory, tmp_path, monkeypatch, arguments, exit_code, expected_error
):
    monkeypatch.chdir(weld_directory)
    arguments = arguments.replace("*", min((weld_directory / "scan/frames").iterdir()).name)
    base_arguments = [
        "inspect",
        "--rig",
        "rig.json",
        "--thickness",
        "8",
        "--level",
        "C",
        "-o",
        tmp_path,
    ]
    result = CliRunner().invoke(
        app, [*map(str, base_arguments), *arguments.split()], env={"COLUMNS": "200"}
    )
    assert result.exit_code == exit_code
    assert expected_error in result.stderr
    assert not any(tmp_path.iterdir())
