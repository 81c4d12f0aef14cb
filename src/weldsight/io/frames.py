"""Reading of images, directories and videos as one stream of named frames."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from weldsight.array_types import Image
from weldsight.errors import WeldsightError
from weldsight.io.directories import list_files
from weldsight.io.heif import count_heic_images, decode_heic, is_heic
from weldsight.io.images import MAX_IMAGE_SIZE_MIB, decode_image
from weldsight.io.output.staging import find_run_files
from weldsight.io.pillow_formats import decode_pillow_frames, may_be_animated
from weldsight.io.skipped_files import (
    FRAME_SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    find_skipped_files,
    log_skipped_files,
    log_skipped_subdirectories,
)
from weldsight.io.text import read_bytes
from weldsight.io.tiff import is_tiff, iter_tiff_pages
from weldsight.io.video import VIDEO_SUFFIXES, read_video

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceFile:
    """An input image or video file."""

    path: Path
    name: str  # The file name, with as many parent directories as make it unique among the inputs.

    @property
    def is_video(self) -> bool:
        """Whether the suffix is that of a video."""
        return self.path.suffix.lower() in VIDEO_SUFFIXES

    @property
    def may_be_multi_frame(self) -> bool:
        """Whether the suffix is that of a video or a TIFF file."""
        return self.is_video or self.path.suffix.lower() in (".tif", ".tiff")


@dataclass(frozen=True, eq=False)
class Frame:
    """A decoded image and its origin."""

    source: SourceFile
    index: int | None  # From 0 in a video, stack or animation; None for a single image.
    pixels: Image  # (H, W) gray or (H, W, 3) RGB, in the file's bit depth.

    @property
    def name(self) -> str:
        """The frame's name in output tables: `source` or `source:index`."""
        return self.source.name if self.index is None else f"{self.source.name}:{self.index}"


def find_sources(inputs: Iterable[Path]) -> tuple[list[SourceFile], list[WeldsightError]]:
    """Expand files and directories into source files, in order and without duplicates.

    Returns the sources, and an error for each input or file that cannot be read.
    """
    input_paths = list(inputs)
    path_by_absolute_path: dict[Path, Path] = {}
    errors: list[WeldsightError] = []
    for input_path in input_paths:
        try:
            for path in _expand_input(input_path, input_paths, errors):
                path_by_absolute_path[Path(os.path.abspath(path))] = path  # noqa: PTH100
        except WeldsightError as error:
            errors.append(error)
    names = _make_unique_names(list(path_by_absolute_path))
    paths = path_by_absolute_path.values()
    return [SourceFile(path, name) for path, name in zip(paths, names, strict=True)], errors


def require_sources(inputs: Iterable[Path]) -> list[SourceFile]:
    """Return the sources of `find_sources`, or raise its first error.

    Use it where frames are paired with poses or other frames: a skipped file would misalign them.
    """
    sources, errors = find_sources(inputs)
    if errors:
        raise errors[0]
    return sources


def read_frames(source: SourceFile) -> Iterator[Frame]:
    """Yield the frames of `source` in order."""
    return (load_frame() for load_frame in iter_frame_loaders(source))


def iter_frame_loaders(source: SourceFile) -> Iterator[Callable[[], Frame]]:
    """Yield, for each frame of `source`, a function that returns it.

    A single image is decoded in that function, so a thread pool can decode several at once.
    """
    path = source.path
    if source.is_video:
        images = read_video(path)
    elif pages := _decode_pages(content := read_bytes(path, MAX_IMAGE_SIZE_MIB), path):
        del content  # Saves a copy in `iter_tiff_pages`.
        first_pages = list(islice(pages, 2))
        if len(first_pages) == 1:
            yield partial(Frame, source, None, first_pages[0])
            return
        images = chain(first_pages, pages)
    else:
        yield lambda: Frame(source, None, decode_image(content, path))
        return
    for index, pixels in enumerate(images):
        yield partial(Frame, source, index, pixels)


def _decode_pages(content: bytes, path: Path) -> Iterator[Image] | None:
    """Return the images of a stack, burst or animation, or None for a single-image format."""
    if is_tiff(content):
        return (decode_image(page, path) for page in iter_tiff_pages(content, path))
    if is_heic(content) and (image_count := count_heic_images(content, path)) > 1:
        return (decode_heic(content, path, index) for index in range(image_count))
    return decode_pillow_frames(content, path) if may_be_animated(content) else None


def _expand_input(path: Path, inputs: Sequence[Path], errors: list[WeldsightError]) -> list[Path]:
    """Return `path`, or the frame files in it. Append unsupported files to `errors`."""
    try:
        if not path.exists():
            raise WeldsightError(f"{path}: no such file or directory. Check the path.")
        paths = _list_frame_files(path, errors) if path.is_dir() else [path]
        if paths and path.is_dir():
            log_skipped_subdirectories(path, inputs)
    except OSError as error:
        raise WeldsightError(
            f"{path}: {error.strerror}. Check the path and its permissions."
        ) from error
    if not paths:
        raise WeldsightError(
            f"{path}: no images or videos in this directory. Give the directory that contains the "
            "frames (PNG, JPEG, TIFF, BMP, AVI, MP4); subdirectories are not searched."
        )
    return paths


def _list_frame_files(directory: Path, errors: list[WeldsightError]) -> list[Path]:
    """Return the images and videos, except the plots of a run that wrote into `directory`."""
    paths = list_files(directory, FRAME_SUFFIXES)
    stems = {path.stem.casefold() for path in paths}
    skipped_paths = []
    for path in find_skipped_files(directory, paths):
        # A camera's raw file next to its JPEG is not a missing frame.
        if path.suffix.lower() in UNSUPPORTED_SUFFIXES and path.stem.casefold() not in stems:
            errors.append(
                WeldsightError(
                    f"{path}: the format {path.suffix} is not supported. Convert the file to PNG, "
                    "TIFF or MP4, or move it out of the directory."
                )
            )
        else:
            skipped_paths.append(path)
    log_skipped_files(skipped_paths)
    plot_paths = set(paths).intersection(find_run_files(directory))
    for path in plot_paths:
        _logger.info("Skipped %s, which is a plot of an earlier run.", path)
    return [path for path in paths if path not in plot_paths]


def _make_unique_names(paths: list[Path]) -> list[str]:
    """Return the file name of each absolute path, extended by parents until it is unique."""
    depths = [1] * len(paths)
    while True:
        names = [
            "/".join(path.parts[1:][-depth:]) for path, depth in zip(paths, depths, strict=True)
        ]
        name_counts = Counter(names)
        duplicates = [index for index, name in enumerate(names) if name_counts[name] > 1]
        if not duplicates:
            return names
        if all(depths[index] >= len(paths[index].parts) for index in duplicates):
            for index in duplicates:  # These paths differ only in their drive.
                names[index] = f"{index}/{names[index]}"
            return names
        for index in duplicates:
            depths[index] += 1
