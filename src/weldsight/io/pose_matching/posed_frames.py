"""Streams of frames, each paired with the robot's (4, 4) `base_from_tool` pose."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from weldsight.array_types import Floats
from weldsight.concurrency import map_parallel, prefetch
from weldsight.errors import WeldsightError
from weldsight.io.frames import Frame, SourceFile, iter_frame_loaders
from weldsight.io.pose_matching.matcher import (
    PoseMatch,
    PoseMatchOptions,
    build_count_error,
    match_poses,
)
from weldsight.io.poses.reader import PoseTable


def attach_poses[Item](
    items: Iterable[Item],
    sources: Sequence[SourceFile],
    poses: PoseTable | None,
    options: PoseMatchOptions | None = None,
) -> Iterator[tuple[Item, Floats | None]]:
    """Yield (item, pose) for `items`, which are prefetched and have one item per source frame.

    With `poses=None`, every pose is None. Otherwise a frame without a pose is an error.
    """
    if poses is None:
        yield from ((item, None) for item in prefetch(items))
    else:
        yield from _zip_with_poses(items, poses, _match_every_frame(sources, poses, options))


def read_posed_frames(
    sources: Sequence[SourceFile], poses: PoseTable | None, options: PoseMatchOptions | None = None
) -> Iterator[tuple[Frame, Floats | None]]:
    """Yield (frame, pose) for each frame of `sources`. An unreadable frame is an error.

    With `poses=None`, every pose is None. Otherwise a frame without a pose is an error.
    """
    if poses is None:
        return attach_poses(_decode_frames(sources), sources, None)
    return read_matched_frames(sources, poses, _match_every_frame(sources, poses, options))


def read_matched_frames(
    sources: Sequence[SourceFile], poses: PoseTable, match: PoseMatch
) -> Iterator[tuple[Frame, Floats]]:
    """Yield (frame, pose) for each frame that has a pose, in timestamp order if known."""
    if match.frame_times_s is not None and len(sources) == len(match.frame_times_s):
        order = np.argsort(match.frame_times_s, kind="stable")  # By name, 1.5 precedes 1.25.
        sources = [sources[index] for index in order]
        match = replace(match, base_from_tool=match.base_from_tool[order])
    return _zip_with_poses(_decode_frames(sources), poses, match)


def _match_every_frame(
    sources: Sequence[SourceFile], poses: PoseTable, options: PoseMatchOptions | None
) -> PoseMatch:
    match = match_poses(sources, poses, options or PoseMatchOptions())
    if match.unmatched_names:
        raise WeldsightError(
            f"{poses.path}: {match.describe_unmatched()}. Give a pose for every frame."
        )
    return match


def _decode_frames(sources: Sequence[SourceFile]) -> Iterator[Frame]:
    loaders = chain.from_iterable(map(iter_frame_loaders, sources))
    return map_parallel(operator.call, loaders, buffer_per_worker=1)


def _zip_with_poses[Item](
    items: Iterable[Item], poses: PoseTable, match: PoseMatch
) -> Iterator[tuple[Item, Floats]]:
    """Yield the items that have a pose, then check that `match` covered exactly all items."""
    items, item_count = prefetch(items), 0
    for has_pose, pose, item in zip(match.has_pose, match.base_from_tool, items, strict=False):
        item_count += 1
        if has_pose:
            yield item, pose
    item_count += sum(1 for _ in items)
    if item_count != len(match.base_from_tool):
        raise build_count_error(poses, item_count)
