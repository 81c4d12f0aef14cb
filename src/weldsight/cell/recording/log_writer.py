"""The continuous log of measurements, robot states, events and defects."""

import struct
import zlib
from collections import deque
from typing import Any, NamedTuple

from weldsight.cell.ipc.messages import DefectMessage, RobotState, SeamMeasurement
from weldsight.cell.ipc.ring_buffer import MessageRing
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.cell.recording import codec
from weldsight.cell.recording.container import RawRecord
from weldsight.cell.recording.storage import MAX_LOG_FRACTION, RecordingStorage
from weldsight.cell.recording.writer import RecordWriter

_FLUSH_INTERVAL_S = 1.0
_MAX_PENDING_BATCHES = 300  # Five minutes of flush intervals, buffered while the disk is full.
_MAX_FILE_BYTES = 16 << 20
_MAX_FILE_FRACTION = MAX_LOG_FRACTION / 4  # Of `max_gb`, so that the log's quota spans four files.
# For each of the three rings: its read position, and the checksum of the last message read.
_CHECKPOINT = struct.Struct("<" + "qI" * 3)


class NewMessages(NamedTuple):
    """Messages that were read from the shared rings, oldest first."""

    measurements: list[SeamMeasurement]
    robot_states: list[RobotState]
    defects: list[DefectMessage]


class _Batch(NamedTuple):
    """The records of one flush, and the checkpoint to save once they are written."""

    records: list[RawRecord]
    row_count: int
    checkpoint: bytes


class LogWriter:
    """Copies the shared rings to log files. After a restart, it resumes from a checkpoint."""

    def __init__(
        self, shared_state: SharedState, storage: RecordingStorage, writer: RecordWriter
    ) -> None:
        self.writer = writer
        self.lost_row_count = 0
        self._storage = storage
        self._max_file_bytes = min(_MAX_FILE_FRACTION * storage.max_bytes, _MAX_FILE_BYTES)
        # In the order of the fields of `NewMessages`.
        self._rings: list[MessageRing[Any]] = [
            shared_state.measurements,
            shared_state.robot_states,
            shared_state.defects,
        ]
        self._read_positions = self._load_read_positions()
        self._pending_messages = NewMessages([], [], [])
        self._pending_events: list[RawRecord] = []
        self._pending_batches: deque[_Batch] = deque()
        self._next_flush_s = 0.0

    def read_messages(self) -> NewMessages:
        """Return the messages since the last call, and queue them for the log."""
        new_messages = NewMessages([], [], [])
        for index, ring in enumerate(self._rings):
            start = self._read_positions[index]
            messages, end = ring.read_since(start)
            self._read_positions[index] = end
            self.lost_row_count += end - start - len(messages)
            new_messages[index].extend(messages)
            self._pending_messages[index].extend(messages)
        return new_messages

    def add_event(self, record: RawRecord) -> None:
        """Queue an event, which makes the next flush due at once."""
        self._pending_events.append(record)

    def flush_if_due(self, now_s: float) -> None:
        """Flush if an event is queued or the flush interval has elapsed."""
        if self._pending_events or now_s >= self._next_flush_s:
            self._flush(now_s)

    def close(self, now_s: float) -> None:
        """Flush, and close the open file."""
        self._flush(now_s)
        self._close_file(now_s)

    def _flush(self, now_s: float) -> None:
        self._next_flush_s = now_s + _FLUSH_INTERVAL_S
        self._encode_batch()
        batches = self._pending_batches
        while batches and self.writer.write_records("log", batches[0].records, now_s):
            self._storage.write_checkpoint(batches.popleft().checkpoint)
            if self.writer.size_bytes >= self._max_file_bytes:
                self._close_file(now_s)
        while len(batches) > _MAX_PENDING_BATCHES:
            self.lost_row_count += batches.popleft().row_count

    def _close_file(self, now_s: float) -> None:
        if self.writer.size_bytes:
            footer = codec.encode_footer(frame_count=0, missed_count=0)
            self.writer.write_records("log", [footer], now_s)
        self.writer.close()

    def _encode_batch(self) -> None:
        """Move the pending messages and events, if any, into a new batch."""
        messages, events = self._pending_messages, self._pending_events
        self._pending_messages, self._pending_events = NewMessages([], [], []), []
        records = [
            *codec.encode_measurements(messages.measurements),
            *codec.encode_robot_states(messages.robot_states),
            *events,
            *map(codec.encode_defect, messages.defects),
        ]
        if records:
            row_count = (
                len(messages.measurements) + len(messages.robot_states) + len(messages.defects)
            )
            self._pending_batches.append(_Batch(records, row_count, self._build_checkpoint()))

    def _build_checkpoint(self) -> bytes:
        values: list[int] = []
        for ring, position in zip(self._rings, self._read_positions, strict=True):
            values += [position, _compute_message_checksum(ring, position)]
        return _CHECKPOINT.pack(*values)

    def _load_read_positions(self) -> list[int]:
        """Return the checkpoint's position for each ring, or 0 if it is from another run."""
        checkpoint = self._storage.read_checkpoint()
        values = _CHECKPOINT.unpack_from(checkpoint.ljust(_CHECKPOINT.size, b"\0"))
        return [
            position
            if position > 0 and _compute_message_checksum(ring, position) == checksum
            else 0
            for ring, position, checksum in zip(self._rings, values[::2], values[1::2], strict=True)
        ]


def _compute_message_checksum(ring: MessageRing[Any], position: int) -> int:
    """Return the CRC-32 of the message before `position`. Its timestamps identify the run."""
    return zlib.crc32(repr(ring.get(position - 1)).encode())
