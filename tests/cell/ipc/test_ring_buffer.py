"""The lock-free rings for messages and frames."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weldsight import WeldsightError
from weldsight.cell.ipc.ring_buffer import FrameRing, MessageRing
from weldsight.cell.ipc.shared_state import MP_CONTEXT


def test_message_ring_retains_latest_messages_in_order():
    ring = MessageRing(slot_count=4, slot_bytes=64)
    assert ring.get_latest() is None
    assert ring.read_since(0) == ([], 0)
    for index in range(10):
        ring.put(index)
    assert ring.get_latest() == 9
    assert ring.read_since(1) == ([6, 7, 8, 9], 10)
    assert ring.read_since(9) == ([9], 10)
    assert ring.get(5) is None
    assert ring.get(10) is None


def test_concurrent_reader_never_gets_torn_message():
    ring = MessageRing(slot_count=2, slot_bytes=40_000)
    messages = [bytes([value]) * 30_000 for value in range(7)] * 3000
    writer = MP_CONTEXT.Process(target=list, args=(map(ring.put, messages),))
    writer.start()
    results = set()
    while writer.is_alive():
        results.add(ring.get(ring.count - 2))  # The slot that the writer overwrites next.
    assert ring.count == len(messages)
    assert {None} < results <= {None, *messages}


@given(st.lists(st.integers(1, 250), min_size=1, max_size=30))
def test_frame_copy_is_intact_or_none(widths_px):
    ring = FrameRing(4096)
    frames = [np.full((2, width), index, np.uint16) for index, width in enumerate(widths_px)]
    frame_refs = [ring.put(frame) for frame in frames]
    copies = [ring.copy_frame(frame_ref) for frame_ref in frame_refs]
    assert all(copy is not None for copy in copies[-3:])
    for actual, expected in zip(copies, frames, strict=True):
        assert actual is None or np.array_equal(actual, expected)


def test_oversized_frame_is_rejected():
    with pytest.raises(WeldsightError, match="64 x 32 px are too large"):
        FrameRing(4096).put(np.zeros((32, 64), np.uint8))
