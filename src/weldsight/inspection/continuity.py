"""Detection of missing and repeated frames in a sequence."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from statistics import median_low

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.io.text import format_truncated_list

_DIGITS = re.compile(r"[0-9]{1,30}")
_DECIMAL = re.compile(r"[0-9]{1,30}\.[0-9]{1,9}")
# Year to second, with any separators, and a fraction of a second.
_DATE_TIME = re.compile(r"(?<!\d)(20\d\d)" + r"\D?(\d\d)" * 5 + r"\D?(\d{0,9})", re.ASCII)
_NANOSECONDS_PER_S = 10**9
MIN_TIMESTAMP = 10**9  # Unix time in seconds passed this in 2001; no frame counter reaches it.
MAX_STEP_RATIO = 1.5  # Of the typical step: halfway between timestamp jitter and one lost frame.
MAX_STATIONARY_MM = 0.05  # A robot's repeatability: closer poses count as identical.


class FrameLog:
    """Records a sequence's frames in order, to check that it is complete."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._repeated_names: list[str] = []
        self._poses: list[Floats | None] = []
        self._index_by_digest: dict[bytes, int] = {}

    def add(
        self,
        name: str,
        contents: Sequence[Image],
        base_from_camera: Floats | None,
        *,
        matches_previous: bool = False,
    ) -> bool:
        """Record a frame, with one array in `contents` per camera. Return whether it is repeated.

        It is repeated if an array is identical to an earlier one, or if `matches_previous`,
        unless the poses show that the robot was stationary.
        """
        index = len(self.names)
        originals = [index - 1] if matches_previous else []
        for content in contents:
            digest = hashlib.sha256(np.ascontiguousarray(content)).digest()
            if self._index_by_digest.setdefault(digest, index) != index:
                originals.append(self._index_by_digest[digest])
        is_repeated = not all(
            _is_same_pose(self._poses[original], base_from_camera) for original in originals
        )
        if is_repeated:
            self._repeated_names.append(name)
        self.names.append(name)
        self._poses.append(base_from_camera)
        return is_repeated

    def describe_gaps(self, noun: str, *, is_periodic: bool = False) -> list[str]:
        """Return a sentence on the missing frames, and one on the repeated ones, if there are any.

        `noun` names the frames, in the plural. `is_periodic` is as in `count_missing_frames`.
        """
        gaps, missing_counts = [], count_missing_frames(self.names, is_periodic=is_periodic)
        if any(missing_counts):
            locations = [
                f"{count} before {name}"
                for name, count in zip(self.names, missing_counts, strict=True)
                if count
            ]
            gaps.append(
                f"Numbers are missing from the {noun} ({format_truncated_list(locations)}). "
                "Restore those frames, or record the weld again."
            )
        if names := self._repeated_names:
            gaps.append(
                f"Repeated {noun}, which show no new weld: {len(names)} "
                f"({format_truncated_list(names)}). Check that the camera did not freeze, and "
                "that no file was copied."
            )
        return gaps


def _is_same_pose(first: Floats | None, second: Floats | None) -> bool:
    if first is None or second is None:
        return False
    return math.dist(first[:3, 3], second[:3, 3]) <= MAX_STATIONARY_MM


def count_missing_frames(names: Sequence[str], *, is_periodic: bool) -> list[int]:
    """Return how many frames are missing before each of `names`, which are in recording order.

    Numbers may rise or fall, and a constant step of any size is no gap. Timestamps
    count only if `is_periodic`, because frames may otherwise be captured at any time.
    """
    if numbers := _find_frame_numbers(names):
        return _count_skipped_steps(numbers, is_periodic)
    # Several directories or videos, each with its own numbering.
    groups = defaultdict[tuple[str, str], list[int]](list)
    for index, name in enumerate(names):
        container = name[: max(name.rfind("/"), name.rfind(":"), 0)]
        groups[container, _DIGITS.sub("0", name)].append(index)
    missing_counts = [0] * len(names)
    for indices in groups.values():
        if numbers := _find_frame_numbers([names[index] for index in indices]):
            counts = _count_skipped_steps(numbers, is_periodic)
            for index, count in zip(indices, counts, strict=True):
                missing_counts[index] = count
    return missing_counts


def _find_frame_numbers(names: Sequence[str]) -> Sequence[int]:
    """Return the numeric field that orders `names`. A counter is preferred to a timestamp."""
    fields = [field for field in _parse_numeric_fields(names) if len(set(field)) > 1]
    monotonic = [field for field in fields if sorted(set(field)) in (field, field[::-1])]
    if monotonic:
        return min(monotonic, key=lambda field: abs(field[-1] - field[0]))
    return fields[0] if len(fields) == 1 and len(set(fields[0])) == len(names) else []


def _parse_numeric_fields(names: Sequence[str]) -> Iterator[list[int]]:
    """Yield each field that all `names` have: the date and time, decimals, then integers."""
    times_ns = [time_ns for name in names if (time_ns := _parse_time_ns(name)) is not None]
    if len(times_ns) == len(names) and len(set(times_ns)) > 1:
        yield times_ns
        # The digits after the seconds may be a counter and not a fraction, so they stay a field.
        names = [_DATE_TIME.sub(r"_\7", name) for name in names]
    for field in zip(*map(_DECIMAL.findall, names), strict=False):
        yield [int(Decimal(text) * _NANOSECONDS_PER_S) for text in field]
    for field in zip(*map(_DIGITS.findall, names), strict=False):
        yield [int(text) for text in field]


def _parse_time_ns(name: str) -> int | None:
    if not (match := _DATE_TIME.search(name)):
        return None
    try:
        time = datetime.strptime("".join(match.groups()[:6]), "%Y%m%d%H%M%S")
    except ValueError:
        return None
    seconds = (time - datetime.min) // timedelta(seconds=1)
    return seconds * _NANOSECONDS_PER_S + int(match[7].ljust(9, "0"))


def _count_skipped_steps(numbers: Sequence[int], is_periodic: bool) -> list[int]:
    ordered = sorted(numbers, reverse=numbers[0] > numbers[-1])
    steps = [abs(later - earlier) for earlier, later in pairwise(ordered)]
    # A counter's steps are multiples of the smallest. A timestamp's scatter around their median.
    is_counter = math.gcd(*steps) == min(steps) and max(numbers) < MIN_TIMESTAMP
    if not (is_counter or is_periodic):
        return [0] * len(numbers)
    typical_step = min(steps) if is_counter else median_low(steps)
    counts = {
        number: round(step / typical_step) - 1
        for number, step in zip(ordered[1:], steps, strict=True)
        if step > MAX_STEP_RATIO * typical_step
    }
    return [counts.get(number, 0) for number in numbers]
