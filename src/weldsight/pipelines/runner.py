"""The batch runner: decode frames and process them on all cores, with results in input order."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Never, Protocol

from weldsight.array_types import Image
from weldsight.concurrency import map_parallel, prefetch
from weldsight.errors import WeldsightError
from weldsight.io.frames import Frame, SourceFile, iter_frame_loaders

_MAX_FULL_SIZE_OVERLAY_COUNT = 25  # A full-size overlay can cost as much time as the search.
_PREVIEW_SIDE_PX = 1024

# A step in two phases. It starts on a frame in any thread and returns a callable, which the
# runner calls in frame order to get the result. State across frames belongs in the second phase.
type TwoPhaseStep[Result] = Callable[[Image], Callable[[], Result]]


class ProgressCallback(Protocol):
    """Passes `items` through while it displays progress. `total` is None if it is unknown."""

    def __call__[Item](
        self, items: Iterable[Item], label: str, total: int | None
    ) -> Iterable[Item]: ...


def process_frames[Result](
    step: TwoPhaseStep[Result],
    sources: Iterable[SourceFile],
    on_error: Callable[[WeldsightError], None],
) -> Iterator[tuple[Frame, Result]]:
    """Yield each frame of `sources` with the result of `step`.

    An error goes to `on_error`, also in frame order. If `step` fails on a frame, the rest of that
    file is skipped, and the other files are still processed.
    """

    def start_frame(
        load_frame: Callable[[], Frame],
    ) -> tuple[Frame, Callable[[], Result]] | WeldsightError:
        try:
            frame = load_frame()
        except WeldsightError as error:
            return error
        try:
            return frame, step(frame.pixels)
        except WeldsightError as error:
            return frame, partial(_raise_error, error)

    failed_source = None
    for started in map_parallel(start_frame, prefetch(_generate_frame_loaders(sources))):
        if isinstance(started, WeldsightError):
            on_error(started)
            continue
        frame, finish = started
        if frame.source is failed_source:
            continue
        try:
            result = finish()
        except WeldsightError as error:
            failed_source = frame.source
            on_error(WeldsightError(f"{frame.source.path}: {error}"))
        else:
            yield frame, result


@contextmanager
def prefix_errors(frame: Frame) -> Iterator[None]:
    """Prefix a WeldsightError from the block with the path and index of `frame`."""
    try:
        yield
    except WeldsightError as error:
        index = "" if frame.index is None else f":{frame.index}"
        raise WeldsightError(f"{frame.source.path}{index}: {error}") from None


def group_by_video[Result](
    results: Iterable[tuple[Frame, Result]],
) -> Iterator[tuple[SourceFile | None, Iterator[tuple[Frame, Result]]]]:
    """Group consecutive results by their video. A run of still images has the key None."""
    return groupby(results, lambda pair: pair[0].source if pair[0].source.is_video else None)


def require_frames(frame_count: int) -> None:
    """Raise WeldsightError if `frame_count` is 0, so that an earlier run's outputs are kept."""
    if not frame_count:
        raise WeldsightError("no frame could be processed, so nothing was written.")


def get_frame_count(sources: Sequence[SourceFile]) -> int | None:
    """Return the number of frames, or None if a video would have to be decoded to count them."""
    return None if any(source.is_video for source in sources) else len(sources)


def choose_overlay_side_px(sources: Sequence[SourceFile], full_size: bool) -> float:
    """Return the maximum side of an overlay: infinity for `full_size` or for a few still images."""
    is_short_run = (get_frame_count(sources) or math.inf) <= _MAX_FULL_SIZE_OVERLAY_COUNT
    return math.inf if full_size or is_short_run else _PREVIEW_SIDE_PX


def _generate_frame_loaders(sources: Iterable[SourceFile]) -> Iterator[Callable[[], Frame]]:
    """Yield a loader for each frame. An unreadable file yields one loader that raises its error."""
    for source in sources:
        try:
            yield from iter_frame_loaders(source)
        except WeldsightError as error:
            yield partial(_raise_error, error)


def _raise_error(error: WeldsightError) -> Never:
    raise error
