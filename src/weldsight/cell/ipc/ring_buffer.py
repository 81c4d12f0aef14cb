"""Lock-free ring buffers in shared memory, for one writer and any number of readers.

With a lock, a stalled or killed reader could block the robot's corrections. Instead, a reader
verifies after each read that the data was not overwritten.
"""

import ctypes
import pickle
import struct
import zlib
from multiprocessing.sharedctypes import RawArray, RawValue
from typing import NamedTuple

import numpy as np

from weldsight.array_types import Image
from weldsight.errors import WeldsightError

_SLOT_HEADER = struct.Struct("qII")  # Message index, payload length, payload CRC-32.
_FRAME_ALIGNMENT_BYTES = 64  # A cache line.
_MIN_BUFFERED_FRAME_COUNT = 4


class MessageRing[Message]:
    """The latest `slot_count` messages, indexed from 0. It survives a restart of its writer.

    Args:
        slot_count: The number of messages retained.
        slot_bytes: The maximum size of a pickled message.
    """

    def __init__(self, slot_count: int, slot_bytes: int) -> None:
        self.slot_count = slot_count
        self._stride = _SLOT_HEADER.size + slot_bytes
        self._buffer = RawArray(ctypes.c_char, slot_count * self._stride)
        self._count = RawValue(ctypes.c_int64)

    @property
    def count(self) -> int:
        """The number of messages ever written, which is the index of the next one."""
        return int(self._count.value)

    def put(self, message: Message) -> None:
        """Append `message`, overwriting the oldest one if the ring is full."""
        payload, index = pickle.dumps(message), self.count
        slot = _SLOT_HEADER.pack(index, len(payload), zlib.crc32(payload)) + payload
        if len(slot) > self._stride:
            max_bytes = self._stride - _SLOT_HEADER.size
            raise ValueError(f"message must pickle to <= {max_bytes} bytes, got {len(payload)}")
        offset = index % self.slot_count * self._stride
        memoryview(self._buffer).cast("B")[offset : offset + len(slot)] = slot
        self._count.value = index + 1

    def get(self, index: int) -> Message | None:
        """Return the message at `index`, or None if it is not yet written or is overwritten."""
        offset = index % self.slot_count * self._stride
        stored_index, length, checksum = _SLOT_HEADER.unpack_from(self._buffer, offset)
        offset += _SLOT_HEADER.size
        payload = bytes(memoryview(self._buffer)[offset : offset + length])
        if stored_index != index or not payload or zlib.crc32(payload) != checksum:
            return None
        message: Message = pickle.loads(payload)  # Only the cell's own processes can write here.
        return message

    def get_latest(self) -> Message | None:
        """Return the newest message, or None if there is none."""
        return self.get(self.count - 1)

    def read_since(self, start: int) -> tuple[list[Message], int]:
        """Return the retained messages from index `start` on, and the next call's `start`."""
        end = self.count
        messages = map(self.get, range(max(start, end - self.slot_count), end))
        return [message for message in messages if message is not None], end


class FrameRef(NamedTuple):
    """The location and layout of a frame in a `FrameRing`."""

    start: int  # Byte position in the stream of all writes; it does not wrap.
    shape: tuple[int, ...]
    dtype: str


class FrameRing:
    """The latest frames that fit in `size_bytes`. They may vary in size, and are read in place."""

    def __init__(self, size_bytes: int) -> None:
        self.size_bytes = size_bytes - size_bytes % _FRAME_ALIGNMENT_BYTES
        self._buffer = RawArray(ctypes.c_char, self.size_bytes)
        self._write_position = RawValue(ctypes.c_int64)

    def put(self, pixels: Image) -> FrameRef:
        """Copy `pixels` into the ring, and return a reference to them."""
        aligned_bytes = pixels.nbytes + -pixels.nbytes % _FRAME_ALIGNMENT_BYTES
        if _MIN_BUFFERED_FRAME_COUNT * aligned_bytes > self.size_bytes:
            raise WeldsightError(
                f"frames of {pixels.shape[1]} x {pixels.shape[0]} px are too large for the "
                f"{self.size_bytes >> 20} MiB frame buffer. Use the rig's image size."
            )
        start = self._write_position.value
        if (bytes_to_end := self.size_bytes - start % self.size_bytes) < aligned_bytes:
            start += bytes_to_end
        # Advance before copying, so that readers see the overwritten frames as invalid.
        self._write_position.value = start + aligned_bytes
        frame_ref = FrameRef(start, pixels.shape, pixels.dtype.str)
        np.copyto(self.get_view(frame_ref), pixels)
        return frame_ref

    def get_view(self, frame_ref: FrameRef) -> Image:
        """Return the frame without a copy. Results from it are valid if `contains` holds after."""
        offset = frame_ref.start % self.size_bytes
        return np.ndarray(frame_ref.shape, frame_ref.dtype, self._buffer, offset)

    def contains(self, frame_ref: FrameRef) -> bool:
        """Return whether no part of the frame has been overwritten."""
        return bool(self._write_position.value <= frame_ref.start + self.size_bytes)

    def copy_frame(self, frame_ref: FrameRef) -> Image | None:
        """Return a copy of the frame, or None if it was overwritten."""
        pixels = self.get_view(frame_ref).copy()
        return pixels if self.contains(frame_ref) else None
