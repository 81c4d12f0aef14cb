"""A data set's image file with its annotations. The pixels are decoded on demand."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags
from PIL import Image as PILImage

from weldsight.annotations import AnnotatedImage, Annotation
from weldsight.array_types import Image, Size
from weldsight.errors import WeldsightError
from weldsight.imaging.conversion import convert_to_rgb8
from weldsight.io.datasets.labelme import check_declared_size, decode_embedded_image, parse_labelme
from weldsight.io.images import read_image, read_occlusion_mask

OCCLUSION_MASK_DIRECTORY = "hidden"
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)  # EXIF orientations that swap width and height.
_TRAILER_BY_FORMAT = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}


@dataclass(frozen=True, eq=False)
class DetectionSample:
    """The path, annotations and size of one image."""

    path: Path  # The image, or the LabelMe file that embeds it.
    annotations: tuple[Annotation, ...]
    size_px: Size
    occlusion_mask_path: Path | None = None

    @property
    def name(self) -> str:
        """The file name."""
        return self.path.name

    @property
    def has_occlusion_mask(self) -> bool:
        """Whether the data set has an occlusion mask for this image."""
        return self.occlusion_mask_path is not None

    def read(self) -> AnnotatedImage:
        """Decode the image as 8-bit RGB. Without a mask file, no pixel is occluded."""
        pixels = convert_to_rgb8(_read_pixels(self.path))
        check_declared_size(str(self.path), self.size_px, (pixels.shape[1], pixels.shape[0]))
        if self.occlusion_mask_path is None:
            return AnnotatedImage.from_pixels(pixels, self.annotations)
        occlusion_mask = read_occlusion_mask(self.occlusion_mask_path)
        return AnnotatedImage(pixels, list(self.annotations), occlusion_mask)


def build_sample(
    image_path: Path, size_px: Size, annotations: Iterable[Annotation | None]
) -> DetectionSample:
    """Return a sample with its occlusion mask, if any. None in `annotations` is dropped."""
    mask_path = _find_occlusion_mask(image_path, size_px)
    return DetectionSample(image_path, tuple(filter(None, annotations)), size_px, mask_path)


def read_image_size(path: Path) -> Size:
    """Return the image's (width, height) after its EXIF rotation.

    Only the header and trailer are read, unless the file appears truncated or Pillow rejects it.
    """
    try:
        with path.open("rb") as file, PILImage.open(file) as image:
            width, height = image.size
            # The base class's method, as the PNG override would decode the image.
            orientation = PILImage.Image.getexif(image).get(ExifTags.Base.Orientation)
            # Pillow has already applied the orientation to a TIFF's size.
            is_transposed = orientation in _TRANSPOSING_ORIENTATIONS and image.format != "TIFF"
            trailer = _TRAILER_BY_FORMAT.get(image.format or "", b"")
            file.seek(-len(trailer), os.SEEK_END)
            if file.read() == trailer:
                return (height, width) if is_transposed else (width, height)
    except OSError, SyntaxError, ValueError, PILImage.DecompressionBombError:
        pass
    height, width = _read_pixels(path).shape[:2]
    return width, height


def _read_pixels(path: Path) -> Image:
    if path.suffix.lower() == ".json":
        return decode_embedded_image(path, parse_labelme(path).image_data or "")
    return read_image(path)


def _find_occlusion_mask(image_path: Path, size_px: Size) -> Path | None:
    """Return `hidden/STEM.png` next to `images`, with or without the image's subdirectories."""
    image_root = next(
        (parent for parent in image_path.parents if parent.name.casefold() == "images"),
        image_path.parent,
    )
    mask_root = image_root.parent / OCCLUSION_MASK_DIRECTORY
    for relative_path in (image_path.relative_to(image_root), image_path.name):
        mask_path = (mask_root / relative_path).with_suffix(".png")
        if mask_path.is_file():
            if (mask_size_px := read_image_size(mask_path)) != size_px:
                raise WeldsightError(
                    f"{mask_path}: {mask_size_px[0]} x {mask_size_px[1]} px, but its image is "
                    f"{size_px[0]} x {size_px[1]}. Save the mask at the image's size."
                )
            return mask_path
    return None
