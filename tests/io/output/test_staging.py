"""Staging, publishing and archiving of a command's output."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from weldsight import WeldsightError
from weldsight.io.figures import write_figure
from weldsight.io.frames import require_sources
from weldsight.io.output.manifest import MANIFEST_NAME
from weldsight.io.output.staging import stage_files, stage_run

FIRST_RUN = {"table.csv": "first", "overlays/a.jpg": "a", "masks/nested/a.png": "a"}
SECOND_RUN = {"table.csv": "second", "overlays/b.jpg": "b"}
REPORT = {"report.html": "accept", "findings.csv": "none"}


def write_files(directory, text_by_name):
    for name, text in text_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_files(directory):
    """Return each file's text by name, without the manifest and the archive's timestamp."""
    text_by_name = {}
    for path in directory.rglob("*"):
        parts = path.relative_to(directory).parts
        if parts[0] == "previous-runs":
            parts = (parts[0], *parts[2:])
        if path.is_file() and path.name != MANIFEST_NAME:
            text_by_name["/".join(parts)] = path.read_text()
    return text_by_name


def add_archive_prefix(text_by_name):
    return {f"previous-runs/{name}": text for name, text in text_by_name.items()}


def publish_run(directory, text_by_name, command="stripe", inputs=(), error=None):
    with stage_run(directory, command, inputs=inputs) as staging:
        write_files(staging.path, text_by_name)
        if error:
            raise error


def test_rerun_replaces_the_entire_run_and_keeps_user_files(tmp_path):
    user_files = {"notes.txt": "user data", "overlays/notes.txt": "user data"}
    write_files(tmp_path, user_files)
    publish_run(tmp_path, FIRST_RUN)
    publish_run(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == SECOND_RUN | user_files
    assert not (tmp_path / "masks").exists()


def test_copied_directory_is_still_replaceable(tmp_path):
    publish_run(tmp_path / "original", FIRST_RUN)
    shutil.copytree(tmp_path / "original", tmp_path / "copy", copy_function=shutil.copyfile)
    publish_run(tmp_path / "copy", SECOND_RUN)
    assert read_files(tmp_path / "copy") == SECOND_RUN


def test_run_of_another_command_is_archived(tmp_path):
    publish_run(tmp_path, FIRST_RUN)
    publish_run(tmp_path, SECOND_RUN, command="detect")
    assert read_files(tmp_path) == SECOND_RUN | add_archive_prefix(FIRST_RUN)


def test_modified_file_is_archived(tmp_path):
    publish_run(tmp_path, FIRST_RUN)
    write_files(tmp_path, edited := {"masks/nested/a.png": "b"})
    publish_run(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == SECOND_RUN | add_archive_prefix(edited)


def test_every_report_gets_its_own_archive(tmp_path):
    for verdict in ("accept", "reject", "review"):
        publish_run(tmp_path, {"report.html": verdict}, command="inspect")
    archived = sorted(tmp_path.glob("previous-runs/*/report.html"))
    assert [path.read_text() for path in archived] == ["accept", "reject"]


@pytest.mark.parametrize("error", [WeldsightError("bad input"), KeyboardInterrupt(), OSError()])
@pytest.mark.parametrize(
    ("earlier", "expected"),
    [(FIRST_RUN, FIRST_RUN), (REPORT, add_archive_prefix(REPORT)), ({}, {})],
)
def test_failed_run_publishes_nothing_and_archives_a_report(tmp_path, error, earlier, expected):
    publish_run(tmp_path, earlier)
    with pytest.raises(type(error)):
        publish_run(tmp_path, SECOND_RUN, error=error)
    assert read_files(tmp_path) == expected


def test_failed_run_removes_the_directories_it_created(tmp_path):
    with pytest.raises(WeldsightError):
        publish_run(tmp_path / "a/b", FIRST_RUN, error=WeldsightError())
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("failing_move_index", range(7))
def test_failure_while_publishing_restores_the_earlier_run(
    tmp_path, monkeypatch, failing_move_index
):
    publish_run(tmp_path, FIRST_RUN)
    move, move_indices = Path.move, iter(range(100))

    def move_or_fail(source, destination):
        if next(move_indices) == failing_move_index:
            raise OSError(errno.ENOSPC, "No space left on device")
        return move(source, destination)

    monkeypatch.setattr(Path, "move", move_or_fail)
    with pytest.raises(OSError, match="No space"):
        publish_run(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == FIRST_RUN
    publish_run(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == SECOND_RUN


def test_report_is_renamed_in_place_when_the_archive_cannot_be_created(tmp_path, monkeypatch):
    def fail_mkdir(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    publish_run(tmp_path, REPORT, command="inspect")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "mkdir", fail_mkdir)
        with pytest.raises(OSError, match="No space"):
            publish_run(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == {f"{name}.superseded": text for name, text in REPORT.items()}
    publish_run(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == SECOND_RUN | add_archive_prefix(REPORT)


def test_killed_run_leaves_no_report_and_the_next_run_cleans_up(tmp_path):
    publish_run(tmp_path, REPORT, command="inspect")
    script = """
import os, pathlib
from weldsight.io.output.staging import stage_run
with stage_run(pathlib.Path(), "inspect") as staging:
    (staging.path / "findings.csv").write_text("partial")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 9
    assert not any(path.is_file() for path in tmp_path.iterdir())
    publish_run(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == SECOND_RUN | add_archive_prefix(REPORT)


def test_earlier_of_two_concurrent_runs_fails(tmp_path):
    def run_interleaved():
        with stage_run(tmp_path, "stripe") as staging:
            publish_run(tmp_path, SECOND_RUN)
            write_files(staging.path, FIRST_RUN)

    with pytest.raises(WeldsightError, match="another weldsight command"):
        run_interleaved()
    assert read_files(tmp_path) == SECOND_RUN


@pytest.mark.parametrize("name", ["table.csv", "overlays/b.jpg", "overlays"])
def test_user_file_is_never_replaced(tmp_path, name):
    write_files(tmp_path, {name: "user data"})
    with pytest.raises(WeldsightError, match=f"{name}: already exists"):
        publish_run(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == {name: "user data"}


def test_user_report_is_not_archived(tmp_path):
    write_files(tmp_path, REPORT)
    publish_run(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == SECOND_RUN | REPORT


def test_symbolic_link_is_never_replaced(tmp_path):
    (tmp_path / "table.csv").symlink_to("missing.csv")
    with pytest.raises(WeldsightError, match="already exists"):
        publish_run(tmp_path, SECOND_RUN)


@pytest.mark.parametrize("name", ["out/overlays", "out/overlays/a.jpg", "out/table.csv", "links"])
def test_input_is_never_replaced(tmp_path, name):
    publish_run(tmp_path / "out", FIRST_RUN)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.jpg").symlink_to(tmp_path / "out/overlays/a.jpg")
    with pytest.raises(WeldsightError, match="is an input"):
        publish_run(tmp_path / "out", SECOND_RUN, inputs=[None, tmp_path / name])
    assert read_files(tmp_path / "out") == FIRST_RUN


def test_plot_in_the_input_directory_is_not_read_as_a_frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"0001.png": "frame"})
    for _ in range(2):
        publish_run(Path(), {"scan.png": "plot"}, inputs=[Path()])
        assert [source.name for source in require_sources([Path()])] == ["0001.png"]


def test_permanent_files_are_kept_by_later_runs(tmp_path):
    with stage_run(tmp_path, "simulate") as staging:
        write_files(staging.reserve_permanent("frames"), {"a.png": "frame"})
    publish_run(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == SECOND_RUN | {"frames/a.png": "frame"}


def test_manifest_cannot_list_files_outside_its_directory(tmp_path):
    write_files(tmp_path, {"user.txt": "user data"})
    files = {"../user.txt": "", str(tmp_path / "user.txt"): ""}
    manifest = json.dumps({"format_version": 1, "command": "stripe", "files": files})
    write_files(tmp_path / "out", {MANIFEST_NAME: manifest})
    publish_run(tmp_path / "out", SECOND_RUN)
    assert (tmp_path / "user.txt").read_text() == "user data"


@pytest.mark.parametrize("name", ["board.pdf", "board.SVG", "curves.png"])
def test_figure_replaces_only_a_weldsight_figure(tmp_path, name):
    def publish_figure():
        with stage_files(tmp_path, [name]) as staging:
            write_figure(staging.path / name, Figure((1, 1)))

    publish_figure()
    publish_figure()
    assert [path.name for path in tmp_path.iterdir()] == [name]
    Figure((1, 1)).savefig(tmp_path / name)
    with pytest.raises(WeldsightError, match="already exists"):
        publish_figure()
