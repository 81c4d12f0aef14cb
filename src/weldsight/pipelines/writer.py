"""The batch writer: stream per-frame results into CSV tables, overlays and masks.

A command declares its outputs, and `write_results` passes each result through all of them.
"""

import errno
import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from weldsight.array_types import Image, Mask
from weldsight.concurrency import map_parallel
from weldsight.io.csv_writer import FrameCsvWriter, open_frame_csv
from weldsight.io.frames import Frame, SourceFile
from weldsight.io.images import write_image
from weldsight.io.video import open_video_writer
from weldsight.pipelines.runner import group_by_video, require_frames

_OVERLAY_JPEG_QUALITY = 85  # Under half the bytes of OpenCV's default, 95.
_logger = logging.getLogger(__name__)

type FrameResults[Result] = Iterable[tuple[Frame, Result]]
type OutputStream[Result] = Generator[tuple[Frame, Result]]


class HasStatus(Protocol):
    """A per-frame result, such as a Stripe or a Seam."""

    @property
    def status(self) -> str:
        """The value by which frames are counted."""


@dataclass(frozen=True)
class BatchSummary:
    """The files that a batch wrote, and its number of frames with each status."""

    paths: list[Path]
    status_counts: Counter[str]


@dataclass(frozen=True)
class TableOutput[Result]:
    """A CSV file. `write_rows` receives the table, and each frame's name and result in order."""

    name: str
    columns: Sequence[str]
    write_rows: Callable[[FrameCsvWriter, str, Result], None]

    def write(self, results: FrameResults[Result], path: Path) -> OutputStream[Result]:
        """Write the table to `path` while passing `results` through."""
        with open_frame_csv(path, self.columns) as table:
            for frame, result in results:
                self.write_rows(table, frame.name, result)
                yield frame, result


@dataclass(frozen=True)
class MaskOutput[Result]:
    """A directory with one PNG for each frame, white where `get_mask` is true.

    An 8-bit result of `get_mask` is written unchanged.
    """

    name: str
    get_mask: Callable[[Result], Mask | Image]

    def write(self, results: FrameResults[Result], directory: Path) -> OutputStream[Result]:
        """Write the masks into `directory`, in threads, while passing `results` through."""

        def write_mask(pair: tuple[Frame, Result]) -> tuple[Frame, Result]:
            frame, result = pair
            mask = self.get_mask(result)
            image = mask * np.uint8(255) if mask.dtype == bool else mask
            _write_frame_image(directory, frame, ".png", image)
            return pair

        yield from map_parallel(write_mask, results, buffer_per_worker=1)


@dataclass(frozen=True)
class OverlayOutput[Result]:
    """A directory with a JPEG for each image and an MP4 for each video.

    `draw` receives a frame's pixels and result. It must be thread-safe.
    """

    draw: Callable[[Image, Result], Image]
    name: str = "overlays"

    def write(self, results: FrameResults[Result], directory: Path) -> OutputStream[Result]:
        """Write the overlays into `directory`, in threads, while passing `results` through."""

        def write_jpeg(pair: tuple[Frame, Result]) -> tuple[Frame, Result]:
            frame, result = pair
            overlay = self.draw(frame.pixels, result)
            _write_frame_image(directory, frame, ".jpg", overlay, _OVERLAY_JPEG_QUALITY)
            return pair

        def write_video_frame(
            append_frame: Callable[[Image], None], pair: tuple[Frame, Result]
        ) -> tuple[Frame, Result]:
            frame, result = pair
            append_frame(self.draw(frame.pixels, result))
            return pair

        for video, group in group_by_video(results):
            if video is None:
                yield from map_parallel(write_jpeg, group, buffer_per_worker=1)
                continue
            path = directory / f"{video.name}.mp4"
            with _log_long_name(video, directory), open_video_writer(path) as append_frame:
                write_frame = partial(write_video_frame, append_frame)
                yield from map_parallel(write_frame, group, max_workers=1)


type Output[Result] = TableOutput[Result] | MaskOutput[Result] | OverlayOutput[Result]


def write_results[Result: HasStatus](
    results: FrameResults[Result], outputs: Sequence[Output[Result]], output_directory: Path
) -> BatchSummary:
    """Write all `outputs` in one pass over `results`. Raise WeldsightError if there are none."""
    paths = [output_directory / output.name for output in outputs]
    with ExitStack() as stack:  # After an error, it closes every output's files and threads.
        for output, path in zip(outputs, paths, strict=True):
            results = stack.enter_context(closing(output.write(results, path)))
        status_counts = Counter(result.status for _, result in results)
    require_frames(status_counts.total())
    return BatchSummary(paths, status_counts)


def _write_frame_image(
    directory: Path, frame: Frame, suffix: str, image: Image, jpeg_quality: int | None = None
) -> None:
    """Write an image that is named after `frame`.

    The name keeps the source's suffix, so that `a.png` and `a.jpg` do not collide.
    """
    index = "" if frame.index is None else f".{frame.index:06d}"
    with _log_long_name(frame.source, directory):
        write_image(directory / f"{frame.source.name}{index}{suffix}", image, jpeg_quality)


@contextmanager
def _log_long_name(source: SourceFile, directory: Path) -> Iterator[None]:
    """Log an error, and continue the run, if the output name for `source` is too long."""
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        _logger.error(
            "%s: the file name is too long to take another suffix, so the file is in the tables "
            "but not in %s/. Shorten the name.",
            source.path,
            directory.name,
        )
