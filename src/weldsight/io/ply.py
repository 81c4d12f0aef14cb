"""Streaming writer for binary PLY point clouds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from weldsight.array_types import Floats
from weldsight.io.atomic_write import replace_atomically

# `output.signatures` recognizes the file by its first comment.
_HEADER_TEMPLATE = (
    "ply\nformat binary_little_endian 1.0\ncomment millimetres, in the robot's base frame\n"
    "element vertex {vertex_count}\ncomment {padding}\n"
    "property float x\nproperty float y\nproperty float z\nend_header\n"
)
_BYTES_PER_VERTEX = 12
_MAX_COUNT_DIGITS = 20


@contextmanager
def open_ply_writer(path: Path) -> Iterator[Callable[[Floats], object]]:
    """Yield a function that appends (N, 3) points in millimeters.

    The file replaces `path` if the block succeeds.
    """
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        header_size = file.write(_build_header(0))
        yield lambda points_mm: file.write(points_mm.astype("<f4").tobytes())
        vertex_count = (file.tell() - header_size) // _BYTES_PER_VERTEX
        file.seek(0)
        file.write(_build_header(vertex_count))


def _build_header(vertex_count: int) -> bytes:
    """Return the header, padded to a fixed size so that it can be overwritten in place."""
    padding = "." * (_MAX_COUNT_DIGITS - len(str(vertex_count)))
    return _HEADER_TEMPLATE.format(vertex_count=vertex_count, padding=padding).encode()
