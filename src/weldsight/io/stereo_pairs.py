"""Reading of stereo frame pairs, from two sets of files or from side-by-side frames."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise, zip_longest
from pathlib import Path
from statistics import median_low

from weldsight.errors import WeldsightError
from weldsight.io.frames import Frame, SourceFile, read_frames, require_sources

_COUNT_REMEDY = "Give one right frame for each left frame."


@dataclass(frozen=True)
class StereoPairReader:
    """An iterable of (left, right) frames.

    Iteration raises WeldsightError if the two sides differ in frame count or frame size.
    """

    left: Sequence[SourceFile]
    right: Sequence[SourceFile] | None  # None if each `left` frame has both views side by side.

    def __iter__(self) -> Iterator[tuple[Frame, Frame]]:
        if self.right is None:
            yield from map(_split_side_by_side, _read_all_frames(self.left))
        elif len(self.left) == len(self.right):
            # Pair file by file, so that a long video cannot compensate for a short one.
            for left, right in zip(self.left, self.right, strict=True):
                yield from _zip_frames([left], [right])
        else:
            yield from _zip_frames(self.left, self.right)


def find_stereo_pairs(
    left_inputs: Iterable[Path], right_inputs: Iterable[Path] | None = None
) -> StereoPairReader:
    """Return a reader for two cameras' images, directories, videos or TIFF stacks.

    With `right_inputs=None`, each left frame is split into a left and a right half.
    File counts and names are checked here, before any frame is decoded.
    """
    left = require_sources(left_inputs)
    if right_inputs is None:
        return StereoPairReader(left, None)
    right = require_sources(right_inputs)
    left_paths = {source.path.resolve() for source in left}
    for source in right:
        if source.path.resolve() in left_paths:
            raise WeldsightError(
                f"{source.path}: given as both left and right. Give each camera's own files, or "
                "use --side-by-side if a frame contains both views."
            )
    if len(left) == len(right):
        _check_frame_numbers(left, right)
    elif not any(len(side) == 1 and side[0].may_be_multi_frame for side in (left, right)):
        unpaired_path = _find_unpaired_file(left, right)
        detail = f"; {unpaired_path} is unpaired" if unpaired_path else ""
        raise WeldsightError(
            f"unequal counts: {len(left)} left files, but {len(right)} right files{detail}. "
            f"{_COUNT_REMEDY}"
        )
    return StereoPairReader(left, right)


def _read_all_frames(sources: Sequence[SourceFile]) -> Iterator[Frame]:
    return chain.from_iterable(map(read_frames, sources))


def _split_side_by_side(frame: Frame) -> tuple[Frame, Frame]:
    width = frame.pixels.shape[1]
    if width % 2:
        raise WeldsightError(
            f"{frame.source.path}: a side-by-side frame must have an even width, got {width} px. "
            "Give the frames as the camera recorded them."
        )
    left, right = frame.pixels[:, : width // 2].copy(), frame.pixels[:, width // 2 :].copy()
    return replace(frame, pixels=left), replace(frame, pixels=right)


def _zip_frames(
    left_sources: Sequence[SourceFile], right_sources: Sequence[SourceFile]
) -> Iterator[tuple[Frame, Frame]]:
    """Yield the frames of both sides in pairs, checking their count and size."""
    pairs = zip_longest(_read_all_frames(left_sources), _read_all_frames(right_sources))
    for pair_count, (left, right) in enumerate(pairs):
        if left is None or right is None:
            longer_count = pair_count + 1 + sum(1 for _ in pairs)
            left_count = pair_count if left is None else longer_count
            right_count = pair_count if right is None else longer_count
            raise WeldsightError(
                f"unequal counts: {left_count} left frames in {_get_location(left_sources)}, but "
                f"{right_count} right frames in {_get_location(right_sources)}. {_COUNT_REMEDY}"
            )
        if left.pixels.shape[:2] != right.pixels.shape[:2]:
            raise WeldsightError(
                f"unequal sizes: the left frame {_describe_size(left)}, but the right frame "
                f"{_describe_size(right)}. Set both cameras to the same resolution."
            )
        yield left, right


def _get_location(sources: Sequence[SourceFile]) -> Path:
    """Return the path of a single source, or the directory of several."""
    return sources[0].path.parent if len(sources) > 1 else sources[0].path


def _describe_size(frame: Frame) -> str:
    return f"{frame.name} is {frame.pixels.shape[1]} x {frame.pixels.shape[0]} px"


def _parse_frame_numbers(sources: Sequence[SourceFile]) -> list[int]:
    """Return the first integer field that varies between the names; empty unless it is unique."""
    rows = [map(int, re.findall(r"[0-9]+", source.path.stem)) for source in sources]
    numbers = next((column for column in zip(*rows, strict=False) if len(set(column)) > 1), ())
    return list(numbers) if len(set(numbers)) == len(sources) else []


def _check_frame_numbers(left: Sequence[SourceFile], right: Sequence[SourceFile]) -> None:
    """Raise WeldsightError if the numbers in the file names contradict pairing by order.

    Each camera may count from its own start, and timestamps may differ by under half a step.
    """
    left_numbers, right_numbers = _parse_frame_numbers(left), _parse_frame_numbers(right)
    if not (left_numbers and right_numbers):
        return
    min_step = min(
        later - earlier
        for numbers in (left_numbers, right_numbers)
        for earlier, later in pairwise(sorted(numbers))
    )
    offsets = [second - first for first, second in zip(left_numbers, right_numbers, strict=True)]
    expected_offset = 0 if set(left_numbers) & set(right_numbers) else median_low(offsets)
    for left_source, right_source, offset in zip(left, right, offsets, strict=True):
        if 2 * abs(offset - expected_offset) >= min_step:
            raise WeldsightError(
                f"the left and right names do not correspond: {left_source.path} would be paired "
                f"with {right_source.path}. Remove the unpaired frames, or number both sides "
                "identically."
            )


def _find_unpaired_file(left: Sequence[SourceFile], right: Sequence[SourceFile]) -> Path | None:
    """Return the first file whose number only one side has, or None if they share no number."""
    left_numbers, right_numbers = _parse_frame_numbers(left), _parse_frame_numbers(right)
    common_numbers = set(left_numbers) & set(right_numbers)
    if not common_numbers:
        return None
    numbered_sources = zip([*left, *right], left_numbers + right_numbers, strict=True)
    return next(source.path for source, number in numbered_sources if number not in common_numbers)
