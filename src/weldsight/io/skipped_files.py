"""Detection of files and subdirectories that contain images but are not read."""

import logging
import os
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import cv2

from weldsight.io.directories import list_files, list_subdirectories
from weldsight.io.images import IMAGE_SUFFIXES
from weldsight.io.output.staging import ARCHIVE_NAME, find_run_files
from weldsight.io.text import format_truncated_list
from weldsight.io.video import VIDEO_SUFFIXES

FRAME_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
# Camera formats that weldsight cannot decode. Such a file among frames is a missing frame.
UNSUPPORTED_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".iiq", ".nef", ".nrw", ".orf", ".pef"}
    | {".raf", ".rw2", ".srw", ".x3f", ".dcm", ".exr", ".fits", ".jxl", ".jxr", ".pcx", ".tga"}
    | {".braw", ".cine", ".mraw", ".r3d", ".rm", ".rmvb", ".seq", ".ser", ".svo", ".svo2"}
)
# Container and image editor formats, which may or may not contain frames.
_CONTAINER_SUFFIXES = frozenset(
    {".bag", ".h5", ".hdf5", ".ico", ".mcap", ".npy", ".npz", ".psd", ".raw", ".weldrec", ".xcf"}
    | {".yuv"}
)
_TEXT_SUFFIXES = frozenset({".csv", ".json", ".txt", ".xml", ".yaml"})  # Never opened.
_MAX_LISTED_PATHS = 5
_MAX_SEARCHED_DIRECTORIES = 20  # Below each subdirectory, as the input may be a home directory.

_logger = logging.getLogger(__name__)


def find_skipped_files(directory: Path, read_paths: Collection[Path]) -> list[Path]:
    """Return the files in `directory`, other than `read_paths`, that may contain images."""
    read_names = {path.name for path in read_paths}
    with os.scandir(directory) as entries:
        names = [
            entry.name for entry in entries if entry.name not in read_names and entry.is_file()
        ]
    paths = (directory / name for name in sorted(names) if not name.startswith("."))
    return [path for path in paths if _may_contain_images(path)]


def list_dataset_images(directory: Path) -> list[Path]:
    """Return the still images in `directory`, and log a warning for the other image files.

    A HEIC or AVIF original is skipped if it has a converted copy, which the labels belong to.
    """
    paths = list_files(directory, IMAGE_SUFFIXES)
    originals = {path for path in paths if path.suffix.lower() in (".heic", ".heif", ".avif")}
    copy_stems = {path.stem.casefold() for path in paths if path not in originals}
    paths = [
        path for path in paths if path not in originals or path.stem.casefold() not in copy_stems
    ]
    log_skipped_files(find_skipped_files(directory, paths))
    return paths


def log_skipped_files(paths: list[Path]) -> None:
    """Log one warning that lists `paths`, unless it is empty."""
    if paths:
        _logger.warning(
            "%s: not read. To include the images, save them as PNG files with unique names.",
            format_truncated_list(paths, _MAX_LISTED_PATHS),
        )


def log_skipped_subdirectories(directory: Path, inputs: Collection[Path]) -> None:
    """Log a warning for the subdirectories with frames that are neither `inputs` nor outputs."""
    input_paths = {Path(os.path.realpath(path)) for path in inputs}
    ignored_paths = {path.parent for path in find_run_files(directory)} | {directory / ARCHIVE_NAME}
    ignored_paths |= {parent for path in ignored_paths for parent in path.parents}
    paths = [
        path
        for path in list_subdirectories(directory)
        if path not in ignored_paths and _has_skipped_frames(path, input_paths)
    ]
    if paths:
        _logger.warning(
            "%s: not read, as subdirectories are not searched. To read one, give it as an input.",
            format_truncated_list(paths, _MAX_LISTED_PATHS),
        )


def _has_skipped_frames(directory: Path, input_paths: Collection[Path]) -> bool:
    """Return whether the tree has a frame outside `input_paths` and outside output directories."""
    for parent, subdirectory_names, file_names in islice(
        directory.walk(), _MAX_SEARCHED_DIRECTORIES
    ):
        if ARCHIVE_NAME in subdirectory_names or find_run_files(parent):
            subdirectory_names.clear()
        elif (real_parent := Path(os.path.realpath(parent))) not in input_paths and any(
            name.lower().endswith((*FRAME_SUFFIXES, *UNSUPPORTED_SUFFIXES))
            and real_parent / name not in input_paths
            for name in file_names
        ):
            return True
        subdirectory_names[:] = [name for name in subdirectory_names if not name.startswith(".")]
    return False


def _may_contain_images(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in FRAME_SUFFIXES or suffix in UNSUPPORTED_SUFFIXES or suffix in _CONTAINER_SUFFIXES:
        return True
    # OpenCV identifies an image by its magic bytes. It accepts only paths that are valid UTF-8.
    utf8_path = str(path).encode(errors="replace").decode()
    return suffix not in _TEXT_SUFFIXES and cv2.haveImageReader(utf8_path)
