"""Discovery, order and naming of input frames, and reporting of skipped files."""

import shutil
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from weldsight.cli.main import app
from weldsight.io.frames import find_sources, read_frames
from weldsight.io.images import write_image

IMAGE = np.random.default_rng(0).integers(0, 256, (48, 64), dtype=np.uint8)


def read_frame_names(*inputs):
    sources, _ = find_sources(inputs)
    return [frame.name for source in sources for frame in read_frames(source)]


def test_directory_is_read_in_natural_order_without_unrelated_files(tmp_path):
    for name in ("f10.png", "F2.PNG", "f1.jpg", "焊缝.bmp"):
        write_image(tmp_path / name, IMAGE)
    for name in ("Thumbs.db", "._f1.jpg", ".DS_Store", "notes.txt"):
        (tmp_path / name).write_bytes(b"not an image")
    assert read_frame_names(tmp_path) == ["f1.jpg", "F2.PNG", "f10.png", "焊缝.bmp"]


def test_names_are_unique_and_a_repeated_input_is_read_once(tmp_path):
    paths = [tmp_path / name for name in ("a/x/1.png", "b/x/1.png", "b/x/2.png")]
    for path in paths:
        write_image(path, IMAGE)
    assert read_frame_names(*paths, tmp_path / "a/x") == ["a/x/1.png", "b/x/1.png", "2.png"]


def test_unsupported_image_is_an_error_unless_it_has_a_readable_copy(tmp_path):
    write_image(tmp_path / "a.jpg", IMAGE)
    for name in ("a.CR2", "b.CR2"):
        (tmp_path / name).write_bytes(b"raw")
    sources, (error,) = find_sources([tmp_path])
    assert [source.name for source in sources] == ["a.jpg"]
    assert "b.CR2: the format .CR2 is not supported" in str(error)


def test_command_warns_of_skipped_image_files_and_subdirectories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "day2/left/b.png", "given/c.png"):
        write_image(tmp_path / name, IMAGE)
    for name in ("frame0001", "a.dng", "frames.npy"):
        shutil.copy("a.png", name)
    for name in ("notes.md", "Thumbs.db"):
        Path(name).write_text("not an image")
    for output_name in ("out", ".", "."):
        result = CliRunner().invoke(app, ["stripe", ".", "given", "-o", output_name])
        assert result.exit_code == 0
        skipped_names = [line.split(": ")[1] for line in result.stderr.splitlines()]
        assert skipped_names == ["a.dng, frame0001, frames.npy", "day2"]
