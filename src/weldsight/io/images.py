"""Image decoding and encoding. Arrays are (H, W) gray or (H, W, 3) RGB, in the file's bit depth."""

import base64
from pathlib import Path

import cv2
import numpy as np

from weldsight.array_types import Image, Mask
from weldsight.errors import WeldsightError
from weldsight.io.atomic_write import write_atomically
from weldsight.io.heif import decode_heic, is_heic
from weldsight.io.pillow_formats import decode_pillow_frames, is_avif
from weldsight.io.text import read_bytes

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pnm"}
    | {".apng", ".avif", ".dib", ".gif", ".heic", ".heif", ".hif", ".jp2", ".jpe", ".pam", ".pbm"}
)
MAX_IMAGE_SIZE_MIB = 1024
_DECODE_FLAGS = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR


def read_image(path: Path) -> Image:
    """Read an image file and apply its EXIF orientation, as viewers and LabelMe do."""
    # `cv2.imread` fails on non-ASCII paths on Windows.
    return decode_image(read_bytes(path, MAX_IMAGE_SIZE_MIB), path)


def read_occlusion_mask(path: Path) -> Mask:
    """Return an (H, W) mask that is True where the image exceeds half of its maximum."""
    intensity = np.atleast_3d(read_image(path)).max(axis=2)
    return np.asarray(intensity > intensity.max() / 2)


def decode_image(content: bytes | memoryview, path: Path) -> Image:
    """Decode the first or primary image in `content`. `path` is used in error messages."""
    if is_heic(content):
        return decode_heic(content, path)
    if is_avif(content):
        return next(decode_pillow_frames(content, path))
    try:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), _DECODE_FLAGS)
    except cv2.error:  # An empty file, or one over OpenCV's pixel limit.
        image = None
    if image is None:
        raise WeldsightError(
            f"{path}: not a readable image; it is corrupt, too large or in an unsupported format. "
            "Save it again as PNG, JPEG, TIFF or BMP."
        )
    return swap_red_and_blue(image)


def encode_image(image: Image, suffix: str, jpeg_quality: int | None = None) -> bytes:
    """Encode `image` in the format of `suffix`. `jpeg_quality=None` uses OpenCV's default."""
    parameters = (cv2.IMWRITE_JPEG_QUALITY, jpeg_quality) if jpeg_quality else ()
    _, encoded = cv2.imencode(suffix, swap_red_and_blue(image), parameters)
    return encoded.tobytes()


def encode_data_uri(image: Image, suffix: str = ".jpg") -> str:
    """Return `image` as a base64 data URI, for embedding in HTML."""
    subtype = suffix.removeprefix(".").replace("jpg", "jpeg")
    return f"data:image/{subtype};base64,{base64.b64encode(encode_image(image, suffix)).decode()}"


def write_image(path: Path, image: Image, jpeg_quality: int | None = None) -> None:
    """Write `image` atomically, in the format of the suffix of `path`."""
    write_atomically(path, encode_image(image, path.suffix, jpeg_quality))


def swap_red_and_blue(image: Image) -> Image:
    """Convert between BGR and RGB. A gray image is returned unchanged."""
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
