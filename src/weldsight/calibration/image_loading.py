"""Loading of calibration images.

An unreadable file yields a placeholder frame, so that the other frames stay aligned with their
robot poses and partner images.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np

from weldsight.errors import WeldsightError
from weldsight.io.frames import Frame, SourceFile, read_frames, require_sources
from weldsight.io.output.signatures import is_weldsight_output
from weldsight.io.stereo_pairs import StereoPairReader

MAX_VIEW_COUNT = 200
_PLOT_NAME = re.compile(r".+-residuals\.png")


@dataclass(frozen=True, eq=False)
class UnreadableFrame(Frame):
    """The placeholder for a file that could not be decoded. It has no pixels."""

    error: str


def read_calibration_images(inputs: Iterable[Path]) -> Iterator[Frame]:
    """Yield the frames of `inputs`, except residual plots that an earlier step wrote there."""
    sources = [
        source
        for source in require_sources(inputs)
        if not (_PLOT_NAME.fullmatch(source.path.name) and is_weldsight_output(source.path))
    ]
    frames = (
        frame for source in sources for frame in _read_or_substitute(read_frames(source), source)
    )
    yield from _limit_count(frames, len(sources))


def read_calibration_pairs(pairs: StereoPairReader) -> Iterator[tuple[Frame, Frame]]:
    """Yield the (left, right) frames of `pairs`, with placeholders for unreadable files."""
    if pairs.right is not None and len(pairs.left) != len(pairs.right):
        return _limit_count(pairs, len(pairs.left))

    right_sources = pairs.right or repeat(None)
    frames = chain.from_iterable(map(_read_pair, pairs.left, right_sources, strict=False))
    return _limit_count(frames, len(pairs.left))


def _read_pair(left: SourceFile, right: SourceFile | None) -> Iterator[tuple[Frame, Frame]]:
    """Yield the pairs in two files, or in `left` alone if its frames are side by side."""
    if right is None:
        for item in _read_or_substitute(StereoPairReader([left], None), left):
            yield (item, item) if isinstance(item, UnreadableFrame) else item
        return
    # Single images bypass StereoPairReader, which would reject a corrupt image for its size.
    left_frames, right_frames = (
        list(islice(_read_or_substitute(read_frames(source), source), 2))
        for source in (left, right)
    )
    if len(left_frames) == len(right_frames) == 1:
        yield left_frames[0], right_frames[0]
    else:
        yield from StereoPairReader([left], [right])


def _read_or_substitute[Item](
    items: Iterable[Item], source: SourceFile
) -> Iterator[Item | UnreadableFrame]:
    """Yield `items`, or one placeholder if `source` is an unreadable image.

    An error in a video or a stack is raised, as the number of lost frames is unknown.
    """
    has_frames = False
    try:
        for item in items:
            has_frames = True
            yield item
    except WeldsightError as error:
        if has_frames or source.is_video:
            raise
        yield UnreadableFrame(source, None, np.empty((0, 0), np.uint8), str(error))


def _limit_count[Item](items: Iterable[Item], file_count: int) -> Iterator[Item]:
    """Yield `items`. Raise WeldsightError as soon as they are known to exceed MAX_VIEW_COUNT."""
    remaining = iter(items)
    if file_count <= MAX_VIEW_COUNT:
        yield from islice(remaining, MAX_VIEW_COUNT)
    if next(remaining, None):
        raise WeldsightError(f"more than {MAX_VIEW_COUNT} images. Choose 10 to 30 that differ.")
