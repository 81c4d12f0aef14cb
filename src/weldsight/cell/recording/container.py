"""The binary container of a recording: a file signature, then self-contained records.

docs/recording.md specifies the layout. Every later release must read version 1.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from enum import Enum
from typing import BinaryIO, Final, NamedTuple

import numpy as np

from weldsight.errors import WeldsightError
from weldsight.io.error_formatting import check_format_version

FORMAT_VERSION: Final = 1
FILE_SUFFIX = ".weldrec"
MAX_TEXT_BYTES = 1 << 20
MAX_DATA_BYTES = 1 << 30

_MAGIC = b"\x89WELDREC\r\n\x1a\n"
SIGNATURE = _MAGIC + FORMAT_VERSION.to_bytes(4, "little")

_SYNC_MARKER = b"\xa7REC"
# Sync marker, kind, text length, data length, text checksum, data checksum.
_HEADER_FIELDS = struct.Struct("<4s4sIIII")
_HEADER_BYTES = _HEADER_FIELDS.size + 4  # The fields, then their CRC-32.
_CHECKSUM_BLOCK_WORDS = 512  # Of 64 bits each.
_RESYNC_CHUNK_BYTES = 1 << 16

ByteBuffer = bytes | memoryview


class RecordKind(bytes, Enum):
    """The four-byte tag that identifies a record's content."""

    HEADER = b"HEAD"
    FRAME = b"FRAM"
    INSPECTION_FRAME = b"INSP"
    OUTPUTS = b"OUTS"
    ROBOT = b"ROBO"
    EVENT = b"EVNT"
    DEFECT = b"DEFC"
    END = b"DONE"


class RawRecord(NamedTuple):
    """A record whose text and data are not decoded."""

    kind: bytes
    text: bytes  # A JSON object.
    data: ByteBuffer = b""

    def to_chunks(self) -> list[ByteBuffer]:
        """Return the buffers to write in sequence. `data` is not copied."""
        kind, text, data = self
        checksums = zlib.crc32(text), compute_data_checksum(data)
        fields = _HEADER_FIELDS.pack(_SYNC_MARKER, kind, len(text), len(data), *checksums)
        return [fields + zlib.crc32(fields).to_bytes(4, "little") + text, data]


def compute_data_checksum(data: ByteBuffer) -> int:
    """Return the CRC-32 of the sum of all complete blocks, followed by the remaining bytes.

    A CRC-32 of every byte of a frame would take longer than writing the frame.
    """
    block_count = len(data) // (8 * _CHECKSUM_BLOCK_WORDS)
    words = np.frombuffer(data, "<u8", block_count * _CHECKSUM_BLOCK_WORDS)
    block_sum = words.reshape(block_count, _CHECKSUM_BLOCK_WORDS).sum(axis=0)
    return zlib.crc32(data[words.nbytes :], zlib.crc32(block_sum.astype("<u8").tobytes()))


def check_signature(file: BinaryIO) -> None:
    """Read the signature, and raise unless `file` is a recording of a supported version."""
    signature = file.read(len(SIGNATURE))
    if len(signature) < len(SIGNATURE) or not signature.startswith(_MAGIC):
        raise WeldsightError(
            f"{file.name}: not a recording. Pass a {FILE_SUFFIX} file that `weldsight run` wrote."
        )
    version = int.from_bytes(signature[len(_MAGIC) :], "little")
    check_format_version(file.name, "recording", version, FORMAT_VERSION)


def read_raw_records(file: BinaryIO, *kinds: RecordKind) -> Iterator[RawRecord | None]:
    """Yield the records of `kinds`, and None for each damaged region.

    A truncated last record is skipped, and does not count as damage.
    """
    file_size = os.fstat(file.fileno()).st_size
    offset = len(SIGNATURE)
    while offset + _HEADER_BYTES <= file_size:
        file.seek(offset)
        header = file.read(_HEADER_BYTES)
        if not _is_valid_header(header):
            yield None
            offset = _find_next_header(file, offset + 1, file_size)
            continue
        _, kind, text_bytes, data_bytes, *checksums = _HEADER_FIELDS.unpack_from(header)
        offset += _HEADER_BYTES + text_bytes + data_bytes
        if kind in kinds and offset <= file_size:
            text, data = file.read(text_bytes), file.read(data_bytes)
            is_intact = [zlib.crc32(text), compute_data_checksum(data)] == checksums
            yield RawRecord(kind, text, data) if is_intact else None


def _is_valid_header(header: bytes) -> bool:
    if len(header) < _HEADER_BYTES:
        return False
    marker, _, text_bytes, data_bytes, *_ = _HEADER_FIELDS.unpack_from(header)
    return bool(
        marker == _SYNC_MARKER
        and zlib.crc32(header[:-4]) == int.from_bytes(header[-4:], "little")
        and text_bytes <= MAX_TEXT_BYTES
        and data_bytes <= MAX_DATA_BYTES
    )


def _find_next_header(file: BinaryIO, start_offset: int, file_size: int) -> int:
    """Return the offset of the first valid header from `start_offset` on, or `file_size`."""
    for chunk_offset in range(start_offset, file_size, _RESYNC_CHUNK_BYTES):
        file.seek(chunk_offset)
        chunk = file.read(_RESYNC_CHUNK_BYTES + _HEADER_BYTES)
        index = -1
        while (index := chunk.find(_SYNC_MARKER, index + 1)) >= 0:
            if _is_valid_header(chunk[index : index + _HEADER_BYTES]):
                return chunk_offset + index
    return file_size
