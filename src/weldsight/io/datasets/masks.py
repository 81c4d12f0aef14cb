"""Reading of binary stripe masks in the encodings that labeling tools use."""

import logging
from pathlib import Path

import numpy as np
from PIL import Image as PILImage

from weldsight.array_types import Image, Mask
from weldsight.errors import WeldsightError

# Values below this are class indices; an antialiased edge has higher ones too. Empirical.
_CLASS_INDEX_LIMIT = 32
_MAX_CLASS_VALUE_COUNT = 4  # So few distinct non-zero values are always classes. Empirical.
_MAX_STRIPE_FRACTION = 0.5  # A mask that covers more of the image is taken to be inverted.
_MAX_LISTED_CLASSES = 8

_logger = logging.getLogger(__name__)


def read_mask(path: Path) -> Mask:
    """Return the (H, W) stripe mask in a file of 0/1, 0/255, 16 bits, color or palette indices.

    Raises WeldsightError if the mask has several classes, or appears to be inverted.
    """
    try:
        with PILImage.open(path) as image:  # OpenCV would convert palette indices to colors.
            is_jpeg = image.format == "JPEG"
            channels = np.atleast_3d(np.asarray(image))
            has_alpha = image.mode in ("RGBA", "LA")
    except (OSError, SyntaxError, ValueError, PILImage.DecompressionBombError) as error:
        raise WeldsightError(f"{path}: not a readable mask. Save it again as PNG.") from error
    if has_alpha:  # On a transparent layer, the alpha channel is the mask.
        is_transparent = channels[:, :, -1].min() == 0
        channels = channels[:, :, -1:] if is_transparent else channels[:, :, :-1]

    intensity = channels.max(axis=2)
    nonzero_values = np.unique(intensity[intensity > 0])
    if is_jpeg and 0 < intensity.max() < _CLASS_INDEX_LIMIT:
        raise WeldsightError(f"{path}: JPEG has blurred its class indices. Save the mask as PNG.")
    if is_jpeg:
        _logger.warning(
            "%s: JPEG blurs a mask, so it was thresholded at half its maximum. Prefer PNG.", path
        )
    elif len(nonzero_values) > 1 and _are_class_indices(nonzero_values):
        classes = ", ".join(map(str, nonzero_values[:_MAX_LISTED_CLASSES]))
        raise WeldsightError(
            f"{path}: contains the classes {classes} besides 0. Save a mask with only the stripe."
        )
    mask: Mask = intensity > intensity.max() / 2
    if mask.mean() > _MAX_STRIPE_FRACTION:
        raise WeldsightError(
            f"{path}: {mask.mean():.0%} of the pixels are marked as stripe. Make the background 0."
        )
    return mask


def _are_class_indices(values: Image) -> bool:
    """Return whether the sorted, distinct `values` are classes and not an antialiased edge.

    The highest value is excluded from the limit, as 255 often means `ignore`.
    """
    if len(values) <= _MAX_CLASS_VALUE_COUNT:
        return True
    return values.dtype.kind != "f" and values[-2] < _CLASS_INDEX_LIMIT
