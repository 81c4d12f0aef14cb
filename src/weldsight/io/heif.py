"""Decoding of HEIC images, which OpenCV does not support."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from weldsight.array_types import Image
from weldsight.errors import WeldsightError

_MAX_PIXEL_COUNT = 16_384**2  # The limit that the CLI sets for OpenCV's decoders.
_MAX_FTYP_BOX_BYTES = 256  # Bounds the search if the box's size field is corrupt.
_HEVC_BRANDS = frozenset({b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs"})


def parse_brands(content: bytes | memoryview) -> set[bytes]:
    """Return the brands in the `ftyp` box of a HEIC or AVIF file; empty for other formats."""
    if content[4:8] != b"ftyp":
        return set()
    box = bytes(content[: min(int.from_bytes(content[:4]), _MAX_FTYP_BOX_BYTES)])
    return {box[offset : offset + 4] for offset in range(8, len(box), 4)}


def is_heic(content: bytes | memoryview) -> bool:
    """Return whether `content` starts with a HEIC header."""
    return not _HEVC_BRANDS.isdisjoint(parse_brands(content))


def count_heic_images(content: bytes | memoryview, path: Path) -> int:
    """Return the number of top-level images, without thumbnails, depth maps and gain maps."""
    with _open_heic(content, path) as container:
        return len(container)


def decode_heic(content: bytes | memoryview, path: Path, index: int | None = None) -> Image:
    """Decode image `index`, by default the primary one, upright and without alpha.

    An image of 10 or 12 bits is scaled to 16. `path` is used in error messages.
    """
    with _open_heic(content, path) as container:
        image = container[container.primary_index if index is None else index]
        width, height = image.size
        if width * height > _MAX_PIXEL_COUNT:
            raise ValueError(f"{width} x {height} px is too large")
        pixels = np.atleast_3d(np.asarray(image))
        return np.array(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0])


@contextmanager
def _open_heic(content: bytes | memoryview, path: Path) -> Iterator[Any]:
    """Yield the HEIF container, and convert decoding errors in the block to WeldsightError."""
    if sys.version_info >= (3, 15):
        raise WeldsightError(
            f"{path}: HEIC needs Python 3.14, as pi-heif has no build for 3.15. "
            "Use 3.14, or save the image as PNG or JPEG."
        )
    from pi_heif.heif import open_heif

    try:
        yield open_heif(bytes(content), convert_hdr_to_8bit=False)
    except (ValueError, EOFError, SyntaxError, RuntimeError, OSError, IndexError) as error:
        raise WeldsightError(
            f"{path}: not a readable HEIC image ({str(error).strip()}). "
            "Copy it again, or save it as PNG or JPEG."
        ) from None
