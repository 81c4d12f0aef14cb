"""Appending of records to files, with recovery from a slow, full or removed disk."""

import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime

from weldsight.cell.recording.codec import encode_record
from weldsight.cell.recording.container import SIGNATURE, ByteBuffer, RawRecord, RecordKind
from weldsight.cell.recording.schema import RecordingMetadata, serialize_header
from weldsight.cell.recording.storage import RecordingStorage
from weldsight.errors import WeldsightError

_RETRY_DELAY_S = 1.0
_MAX_UNSYNCED_BYTES = 32 << 20  # Empirical.
_SYNC_INTERVAL_S = 2.0  # Bounds the data that a power failure loses.
_TEMPORARY_FILE_NAME = ".weldsight-new"  # Fixed, so that killed recorders leave at most one.


class _OpenFile:
    """A file that gets its final name only with its header, so it is readable after any kill."""

    def __init__(
        self, storage: RecordingStorage, metadata: RecordingMetadata, content_type: str
    ) -> None:
        self.path = storage.allocate_path(content_type)
        self.size_bytes = 0
        self._storage = storage
        self._synced_bytes = 0
        self._last_sync_s = 0.0

        created = datetime.now(UTC).astimezone()
        fields = serialize_header(metadata, content_type, created, created_s=time.monotonic())
        header = encode_record(RecordKind.HEADER, fields)
        temporary_path = storage.directory / _TEMPORARY_FILE_NAME
        self._fd = os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
        try:
            self.append_chunks([SIGNATURE, *header.to_chunks()])
            os.fdatasync(self._fd)
            temporary_path.rename(self.path)
        except OSError:
            os.close(self._fd)
            temporary_path.unlink(missing_ok=True)
            raise
        self._header_bytes = self.size_bytes
        storage.open_paths.add(self.path)

    def append_chunks(
        self, chunks: list[ByteBuffer], is_data_intact: Callable[[], bool] = lambda: True
    ) -> bool:
        """Append all chunks. Roll back on an error, or if `is_data_intact` then returns False."""
        total_bytes = sum(map(len, chunks))
        self._storage.allocate_space(total_bytes)
        offset, is_committed = self.size_bytes, False
        try:
            for chunk in chunks:
                while chunk:  # A nearly full disk accepts a partial write before it fails.
                    written_bytes = os.pwrite(self._fd, chunk, offset)
                    chunk = chunk[written_bytes:]
                    offset += written_bytes
            is_committed = is_data_intact()
        finally:
            if is_committed:
                self.size_bytes = offset
            else:
                self._storage.used_bytes -= total_bytes
                os.ftruncate(self._fd, self.size_bytes)
        return is_committed

    def flush(self, now_s: float) -> None:
        """Start writeback, sync if it is due, and drop the written data from the page cache."""
        unsynced_bytes = self.size_bytes - self._synced_bytes
        if not unsynced_bytes:
            return
        if not os.fstat(self._fd).st_nlink:
            raise FileNotFoundError(0, f"{self.path.name} was deleted while it was open")
        if unsynced_bytes >= _MAX_UNSYNCED_BYTES or now_s >= self._last_sync_s + _SYNC_INTERVAL_S:
            os.fdatasync(self._fd)
            self._synced_bytes = self.size_bytes
            self._last_sync_s = now_s
        os.posix_fadvise(self._fd, 0, 0, os.POSIX_FADV_DONTNEED)  # This also starts the writeback.

    def close(self) -> None:
        """Sync and close the file. Delete it if it has only a header."""
        self._storage.open_paths.discard(self.path)
        try:
            if self.size_bytes == self._header_bytes:
                self.path.unlink(missing_ok=True)
            self.flush(now_s=math.inf)
        finally:
            os.close(self._fd)


class RecordWriter:
    """Writes records to one file at a time. After an error, it backs off and opens a new file."""

    def __init__(self, storage: RecordingStorage, metadata: RecordingMetadata) -> None:
        self.error_message = ""  # Empty unless the last attempted write failed.
        self._storage = storage
        self._metadata = metadata
        self._retry_time_s = 0.0
        self._file: _OpenFile | None = None

    @property
    def size_bytes(self) -> int:
        """The size of the open file, or 0 if none is open."""
        return self._file.size_bytes if self._file else 0

    def is_backing_off(self, now_s: float) -> bool:
        """Return whether writes are suspended after an error."""
        return now_s < self._retry_time_s

    def write_records(
        self,
        content_type: str,
        records: Iterable[RawRecord],
        now_s: float,
        is_data_intact: Callable[[], bool] = lambda: True,
    ) -> bool:
        """Write all of `records` or none, and return whether they were written.

        Args:
            content_type: The type of the new file, if none is open.
            records: The records to append.
            now_s: The current monotonic time.
            is_data_intact: Returns False once the shared memory that `records` refer to has been
                overwritten. It is checked before and after the write.
        """
        if self.is_backing_off(now_s):
            return False
        try:
            self._file = self._file or _OpenFile(self._storage, self._metadata, content_type)
            chunks = [chunk for record in records for chunk in record.to_chunks()]
            is_written = is_data_intact() and self._file.append_chunks(chunks, is_data_intact)
            self._file.flush(now_s)
        except (OSError, WeldsightError) as error:
            self._retry_time_s = now_s + _RETRY_DELAY_S
            self.error_message = str(error)
            if isinstance(error, OSError):
                self.error_message = (
                    f"{self._storage.directory}: {error.strerror}, so nothing is recorded. "
                    "Free space on that disk, or check it."
                )
            self.close()
            return False
        self.error_message = ""
        return is_written

    def close(self) -> None:
        """Close the open file, if any."""
        file, self._file = self._file, None
        if file:
            with suppress(OSError):  # The next write fails with the same error, and reports it.
                file.close()
