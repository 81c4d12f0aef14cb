"""The frame clock of a simulated camera. Like a real camera's, it never waits for the consumer."""

from collections.abc import Callable, Iterator
from typing import NamedTuple


class FrameTick(NamedTuple):
    """The scheduled time of one frame."""

    timestamp_s: float
    elapsed_s: float  # Since the first tick.
    missed_count: int  # Ticks that were skipped immediately before this one.


def generate_ticks(
    frames_per_s: float, clock: Callable[[], float], sleep: Callable[[float], None]
) -> Iterator[FrameTick]:
    """Yield each tick when it is due. Of several overdue ticks, only the last is yielded."""
    start_s, previous_index = clock(), -1
    while True:
        index = max(previous_index + 1, int((clock() - start_s) * frames_per_s))
        elapsed_s = index / frames_per_s
        timestamp_s = start_s + elapsed_s
        sleep(max(timestamp_s - clock(), 0.0))
        yield FrameTick(timestamp_s, elapsed_s, missed_count=index - previous_index - 1)
        previous_index = index
