"""Reading of stripe masks."""

from unittest import TestCase

import numpy as np
import pytest
from PIL import Image

from weldsight import WeldsightError
from weldsight.io.datasets.masks import read_mask
from weldsight.io.images import write_image

STRIPE_MASK = np.zeros((256, 300), bool)
STRIPE_MASK[100:104, 20:201] = True


def make_palette_mask():
    """Return a mask whose background index is white, and whose stripe index is black."""
    image = Image.fromarray(STRIPE_MASK.astype(np.uint8))
    image.putpalette([255, 255, 255, 0, 0, 0])
    return image


MASK_IMAGES = {
    "ones.png": Image.fromarray(STRIPE_MASK.astype(np.uint8)),
    "white.png": Image.fromarray(STRIPE_MASK * np.uint8(255)),
    "gradient.png": Image.fromarray(np.uint8(np.where(STRIPE_MASK, 255, np.arange(300) // 3))),
    "1-bit.png": Image.fromarray(STRIPE_MASK),
    "16-bit.png": Image.fromarray(STRIPE_MASK.astype(np.uint16)),
    "palette.png": make_palette_mask(),
    "lossy.jpg": Image.fromarray(STRIPE_MASK * np.uint8(255)),
    "red.png": Image.fromarray(STRIPE_MASK[..., None] * np.uint8([128, 0, 0])).convert("RGBA"),
    "alpha.png": Image.fromarray(STRIPE_MASK[..., None] * np.uint8([0, 0, 0, 255])),
}


@pytest.mark.parametrize("name", MASK_IMAGES)
def test_every_encoding_gives_the_same_mask(tmp_path, name):
    MASK_IMAGES[name].save(tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name), STRIPE_MASK)


def test_jpeg_mask_logs_a_warning(tmp_path):
    write_image(tmp_path / "mask.jpg", STRIPE_MASK * np.uint8(255))
    with TestCase().assertLogs("weldsight") as logs:
        read_mask(tmp_path / "mask.jpg")
    assert "mask.jpg: JPEG blurs a mask" in logs.output[0]


@pytest.mark.parametrize(
    ("name", "pixels", "message"),
    [
        ("two.png", STRIPE_MASK * np.resize([1, 2], 300), "classes 1, 2 "),
        ("ignore.png", STRIPE_MASK * np.resize([1, 255], 300), "classes 1, 255 "),
        (
            "many.png",
            STRIPE_MASK * np.resize([1, 2, 3, 4, 5, 255], 300),
            "classes 1, 2, 3, 4, 5, 255 ",
        ),
        ("ones.jpg", STRIPE_MASK, "JPEG has blurred"),
        ("inverted.png", ~STRIPE_MASK * 255, "background"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_mask_is_rejected(tmp_path, name, pixels, message):
    write_image(tmp_path / name, pixels.astype(np.uint8))
    with pytest.raises(WeldsightError, match=message):
        read_mask(tmp_path / name)
