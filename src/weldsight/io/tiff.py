"""Splitting of a TIFF stack into single-page files, for OpenCV to decode.

OpenCV's multi-page reader takes quadratic time, and stops silently at a corrupt page. Pillow
therefore parses the chain of image file directories (IFDs), one per page. It does not decode the
pixels, as it would reduce 16-bit color to 8 bits.
"""

import io
from collections.abc import Iterator
from pathlib import Path

from weldsight.errors import WeldsightError

# The size of a file offset in bytes, by the file's first bytes: TIFF, then BigTIFF.
_OFFSET_SIZE_BY_MAGIC = {b"II*\0": 4, b"MM\0*": 4, b"II+\0": 8, b"MM\0+": 8}


class _StrictBytesIO(io.BytesIO):
    """A BytesIO that raises EOFError on a short read, where Pillow would only warn."""

    def read(self, size: int | None = -1, /) -> bytes:
        """Return exactly `size` bytes."""
        data = super().read(size)
        if size is not None and len(data) < size:
            raise EOFError
        return data

    def close(self) -> None:
        """Do nothing. The garbage collector may call this while views of the buffer exist."""


def is_tiff(content: bytes) -> bool:
    """Return whether `content` starts with a TIFF or BigTIFF header."""
    return content[:4] in _OFFSET_SIZE_BY_MAGIC


def iter_tiff_pages(content: bytes, path: Path) -> Iterator[memoryview]:
    """Yield each page as a TIFF file, in one buffer that is valid until the next page.

    A truncated or cyclic IFD chain raises WeldsightError. `path` is used in its message.
    """
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    offset_size = _OFFSET_SIZE_BY_MAGIC[content[:4]]
    file = _StrictBytesIO(content)
    del content  # `getbuffer` copies the bytes only if they are still referenced elsewhere.
    buffer = file.getbuffer()
    visited_offsets: set[int] = set()
    try:
        # The header and each IFD end in a link: the offset of the next IFD, or 0.
        header = file.read(2 * offset_size)
        link, offset = header[offset_size:], ImageFileDirectory_v2(header).next
        while offset not in visited_offsets:
            visited_offsets.add(offset)
            ifd = ImageFileDirectory_v2(header)
            file.seek(offset)
            ifd.load(file)
            # Link the header to this IFD, and end the chain after it.
            buffer[offset_size : len(header)] = link
            link_field = buffer[file.tell() - offset_size : file.tell()]
            link, offset = link_field.tobytes(), ifd.next
            link_field[:] = bytes(offset_size)
            yield buffer
            if offset == 0:
                return
    except EOFError, OverflowError:
        pass
    raise WeldsightError(
        f"{path}: truncated or corrupt at page {len(visited_offsets) or 1}. Copy it again."
    )
