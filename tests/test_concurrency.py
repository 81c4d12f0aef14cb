"""Tests of order-preserving parallelism."""

import threading

from weldsight.concurrency import map_parallel


def test_map_parallel_keeps_order_and_bounds_read_ahead():
    consumed, second_item_done = [], threading.Event()

    def generate_items():
        for index in range(100):
            consumed.append(index)
            yield index

    def process_item(index):
        if index == 0:
            assert second_item_done.wait(60)
        second_item_done.set()
        return index

    results = map_parallel(process_item, generate_items(), max_workers=2, buffer_per_worker=3)
    assert next(results) == 0
    assert len(consumed) <= 7
    assert list(results) == list(range(1, 100))
