"""Order-preserving thread parallelism with bounded buffers."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

_MAX_WORKER_COUNT = 8  # Empirical: more threads only wait for the sequential stages.
_MMAP_THRESHOLD_BYTES = 30 << 20  # Just below the 32 MiB up to which glibc adapts its threshold.


def get_worker_count() -> int:
    """Return the number of threads for a parallel stage: one for each available core, up to 8."""
    return min(os.process_cpu_count() or 1, _MAX_WORKER_COUNT)


def prefetch[Item](items: Iterable[Item], buffer_size: int = 2) -> Iterator[Item]:
    """Yield `items` in order, while a background thread produces up to `buffer_size` more."""
    boxed_items = ([item] for item in items)  # A list is truthy, so None marks the end.
    with ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(next, boxed_items, None) for _ in range(buffer_size))
        while boxed_item := futures.popleft().result():
            futures.append(executor.submit(next, boxed_items, None))
            yield boxed_item[0]


def map_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    max_workers: int = 0,
    buffer_per_worker: int = 3,
) -> Iterator[Result]:
    """Apply `function` to `items` in threads, and yield the results in order.

    `max_workers` of 0 means `get_worker_count()`. Each thread may run `buffer_per_worker` items
    ahead of the consumer, so that one slow item does not stall the others.
    """
    # Freeing one large block raises glibc's mmap threshold, so that frame buffers are reused.
    # Otherwise each new image costs a thousand page faults.
    bytes(_MMAP_THRESHOLD_BYTES)
    worker_count = max_workers or get_worker_count()
    with ThreadPoolExecutor(worker_count) as executor:
        yield from executor.map(function, items, buffersize=buffer_per_worker * worker_count)


class ObjectPool[Instance]:
    """A pool of objects that are not thread-safe, such as inference sessions. It grows on demand.

    `first` is the instance that is created with the pool.
    """

    def __init__(self, factory: Callable[[], Instance]) -> None:
        self._factory = factory
        self.first = factory()
        self._idle_instances = [self.first]

    @contextmanager
    def acquire(self) -> Iterator[Instance]:
        """Provide an instance for the calling thread's exclusive use during the block."""
        try:
            instance = self._idle_instances.pop()
        except IndexError:
            instance = self._factory()
        try:
            yield instance
        finally:
            self._idle_instances.append(instance)
