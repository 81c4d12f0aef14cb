"""The recording directory: its lock, its file names, and eviction within its size limit."""

import errno
import fcntl
import os
import re
import secrets
import shutil
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from weldsight.cell.recording.container import FILE_SUFFIX
from weldsight.cell.recording.settings import RecordingSettings
from weldsight.errors import WeldsightError

# Fractions of the capacity above which files are evicted early; see docs/recording.md.
MAX_LOG_FRACTION = 0.1
MAX_CAUSE_FRACTION = 0.5

# The lock file holds the directory's tag as hexadecimal digits, then the log's checkpoint.
_LOCK_FILE_NAME = ".weldsight-lock"
_TAG_LENGTH = 8
_MAX_CHECKPOINT_BYTES = 256


class StoredFile(NamedTuple):
    """A recording file that counts toward the size limit."""

    sequence_number: int  # Defines the order, because the wall clock may be set back.
    content_type: str  # "log", "frames" or an event's cause.
    size_bytes: int
    path: Path


class RecordingStorage:
    """Manages the files in the recording directory.

    Only files whose name ends with the directory's tag are counted and deleted, so a user can keep
    a file by renaming it.
    """

    def __init__(self, settings: RecordingSettings) -> None:
        self.directory = settings.folder
        self.max_bytes = int(settings.max_gb * 1e9)
        self.used_bytes = 0
        self.is_limited_by_disk = False  # Free space, not `max_gb`, caused the last eviction.
        self.open_paths: set[Path] = set()
        self._reserve_bytes = int(settings.reserve_gb * 1e9)
        self._peak_used_bytes = 0
        self._lock_fd: int | None = None
        self._tag = secrets.token_hex(_TAG_LENGTH // 2)
        self._sequence_number = 0

    def acquire_lock(self) -> None:
        """Create and lock the directory, unless it is locked and has not been deleted since."""
        if self._lock_fd is not None and os.fstat(self._lock_fd).st_nlink:
            return
        self.release_lock()
        self.directory.mkdir(parents=True, exist_ok=True)
        lock_fd = os.open(self.directory / _LOCK_FILE_NAME, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stored_tag = os.pread(lock_fd, _TAG_LENGTH, 0)
            if re.fullmatch(b"[0-9a-f]{%d}" % _TAG_LENGTH, stored_tag):
                self._tag = stored_tag.decode()
            else:
                os.pwrite(lock_fd, self._tag.encode(), 0)
                os.fsync(lock_fd)
        except OSError as error:
            os.close(lock_fd)
            if isinstance(error, BlockingIOError):
                raise WeldsightError(
                    f"{self.directory}: locked by another cell. "
                    "Set a different recording.folder for each cell."
                ) from None
            raise
        self._lock_fd = lock_fd
        self._scan_directory()

    def release_lock(self) -> None:
        """Unlock the directory, if it is locked."""
        if self._lock_fd is not None:
            os.close(self._lock_fd)
        self._lock_fd = None

    def read_checkpoint(self) -> bytes:
        """Return the last checkpoint that any recorder saved here, or empty bytes."""
        if self._lock_fd is None:
            return b""
        return os.pread(self._lock_fd, _MAX_CHECKPOINT_BYTES, _TAG_LENGTH)

    def write_checkpoint(self, checkpoint: bytes) -> None:
        """Save `checkpoint` for the next recorder. If that fails, it logs a few rows twice."""
        if self._lock_fd is not None:
            with suppress(OSError):
                os.pwrite(self._lock_fd, checkpoint, _TAG_LENGTH)

    def allocate_path(self, content_type: str) -> Path:
        """Return the path for a new file, with the next sequence number."""
        self.acquire_lock()
        used_numbers = [file.sequence_number for file in self._scan_directory()]
        self._sequence_number = max([self._sequence_number, *used_numbers]) + 1
        timestamp = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        stem = f"{self._sequence_number:06}_{timestamp}_{content_type}_{self._tag}"
        return self.directory / f"{stem}{FILE_SUFFIX}"

    def allocate_space(self, size_bytes: int) -> None:
        """Count `size_bytes` as used, and evict files as needed.

        Raises:
            OSError: With ENOSPC, if eviction cannot free enough space.
        """
        if self.used_bytes + size_bytes > self._compute_capacity_bytes():
            files = self._scan_directory()  # A user may have moved files away.
            capacity_bytes = self._compute_capacity_bytes()
            open_bytes = sum(file.size_bytes for file in files if file.path in self.open_paths)
            if size_bytes + open_bytes > capacity_bytes:
                raise OSError(errno.ENOSPC, "No space left within max_gb and reserve_gb")
            self.is_limited_by_disk = capacity_bytes < self.max_bytes
            while self.used_bytes + size_bytes > capacity_bytes:
                evicted = select_file_to_evict(files, self.open_paths, capacity_bytes)
                files.remove(evicted)
                evicted.path.unlink(missing_ok=True)
                self.used_bytes -= evicted.size_bytes
        self.used_bytes += size_bytes

    def _compute_capacity_bytes(self) -> int:
        """Return the current size limit of the directory.

        Growth stops at the reserve. The limit never falls below the peak usage, so another program
        that fills the disk evicts no recordings.
        """
        free_bytes = shutil.disk_usage(self.directory).free
        if free_bytes < self._reserve_bytes / 2:
            raise OSError(errno.ENOSPC, "Less than half of reserve_gb is free")
        self._peak_used_bytes = max(self._peak_used_bytes, self.used_bytes)
        disk_limit_bytes = self.used_bytes + free_bytes - self._reserve_bytes
        return min(self.max_bytes, max(self._peak_used_bytes, disk_limit_bytes))

    def _scan_directory(self) -> list[StoredFile]:
        """Return the files with this directory's tag, oldest first, and update `used_bytes`."""
        pattern = re.compile(rf"([0-9]+)_\w{{16}}_([a-z-]+)_{self._tag}\{FILE_SUFFIX}")
        files = []
        for entry in os.scandir(self.directory):
            if (match := pattern.fullmatch(entry.name)) and entry.is_file(follow_symlinks=False):
                files.append(StoredFile(int(match[1]), match[2], entry.stat().st_size, Path(entry)))
        self.used_bytes = sum(file.size_bytes for file in files)
        return sorted(files)


def select_file_to_evict(
    files: list[StoredFile], open_paths: Collection[Path], capacity_bytes: int
) -> StoredFile:
    """Return the oldest closed file of the lowest rank.

    The ranks are: (0) frames between events, and the log while it exceeds its quota; (1) clips of
    a cause that exceeds its quota; (2) other clips; (3) the log within its quota.
    """
    bytes_by_type: Counter[str] = Counter()
    for file in files:
        bytes_by_type[file.content_type] += file.size_bytes

    def get_rank(content_type: str) -> int:
        if content_type == "frames":
            return 0
        if content_type == "log":
            return 0 if bytes_by_type["log"] > MAX_LOG_FRACTION * capacity_bytes else 3
        return 1 if bytes_by_type[content_type] > MAX_CAUSE_FRACTION * capacity_bytes else 2

    closed_files = (file for file in files if file.path not in open_paths)
    return min(closed_files, key=lambda file: (get_rank(file.content_type), file.sequence_number))
