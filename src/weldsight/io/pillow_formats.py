"""Decoding of AVIF images and animations with Pillow.

OpenCV ignores the rotation of an AVIF image, and decodes only the first frame of an animation.
"""

import io
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from weldsight.array_types import Image
from weldsight.errors import WeldsightError
from weldsight.io.heif import parse_brands

_DECODING_ERRORS = (OSError, SyntaxError, ValueError, RuntimeError, IndexError, struct.error)
_PNG_HEADER_BYTES = 1 << 16  # An APNG's acTL chunk precedes its pixels, but may follow metadata.
_WEBP_ANIMATION_FLAG = 0x02  # In the first byte of the VP8X chunk's payload.


def is_avif(content: bytes | memoryview) -> bool:
    """Return whether `content` starts with an AVIF header."""
    return not parse_brands(content).isdisjoint({b"avif", b"avis"})


def may_be_animated(content: bytes) -> bool:
    """Return True for any GIF, and for a PNG, WebP or AVIF whose header declares an animation."""
    if content.startswith(b"\x89PNG"):
        return b"\0\0\0\x08acTL" in content[:_PNG_HEADER_BYTES]
    if content.startswith(b"RIFF") and content[8:16] == b"WEBPVP8X":
        return any(flags & _WEBP_ANIMATION_FLAG for flags in content[20:21])
    return content.startswith(b"GIF8") or b"avis" in parse_brands(content)


def decode_pillow_frames(content: bytes | memoryview, path: Path) -> Iterator[Image]:
    """Yield each frame upright, as gray or 8-bit RGB. `path` is used in error messages."""
    from PIL import Image as PILImage
    from PIL import ImageOps, ImageSequence

    try:
        with PILImage.open(io.BytesIO(content)) as image:
            for frame in ImageSequence.Iterator(image):
                upright = ImageOps.exif_transpose(frame)
                is_16_bit_gray = upright.mode == "I;16"
                mode = "L" if upright.mode in ("L", "LA") else "RGB"
                yield np.array(upright if is_16_bit_gray else upright.convert(mode))
    except (*_DECODING_ERRORS, PILImage.DecompressionBombError):
        raise WeldsightError(
            f"{path}: not a readable image; it is corrupt or too large. Copy it again."
        ) from None
