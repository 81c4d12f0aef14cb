"""Interleaved timing of several cases, so that changes in machine load affect all equally."""

import statistics
import timeit
from collections.abc import Callable

import numpy as np

ROUND_COUNT = 7


def print_timing_table(cases: dict[str, Callable[[], object]], peer: str, calls: int = 50) -> None:
    """Print each case's latency and its speed relative to the first, which is the `peer`.

    The first fifth of each round's `calls` only warms the caches.
    """
    times_s: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(ROUND_COUNT):
        for name, call in cases.items():
            times_s[name] += timeit.repeat(call, number=1, repeat=calls)[calls // 5 :]
    peer_s = statistics.median(next(iter(times_s.values())))
    print(f"| case | median, ms | 99th percentile, ms | frames per second | times {peer} |")
    print("| --- | --- | --- | --- | --- |")
    for name, samples_s in times_s.items():
        median_s, p99_s = np.percentile(samples_s, (50, 99))
        print(
            f"| {name} | {1e3 * median_s:.2f} | {1e3 * p99_s:.2f} "
            f"| {1 / median_s:.0f} | {peer_s / median_s:.1f} |"
        )
