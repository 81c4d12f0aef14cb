"""The camera settings, their pixel formats, and their documentation."""

import re
import tomllib

import cv2
import numpy as np
import pytest
from pydantic import ValidationError
from support import ROOT

from weldsight.cell.sources.pixel_formats import PIXEL_FORMATS
from weldsight.cell.sources.settings import CameraSettings

ARAVIS_KEYS = {"source": "aravis", "device": "Fake_1"}


@pytest.mark.parametrize(
    ("keys", "expected_message"),
    [
        ({"source": "aravis"}, "requires `device`"),
        ({"source": "Video", "device": 0}, "requires `path`.*does not use device"),
        ({"source": "usb", "device": 0, "pixel_format": "RGB8"}, "does not use pixel_format"),
        (ARAVIS_KEYS | {"pixel_format": "Mono12Packed"}, "Mono12Packed is packed"),
        (ARAVIS_KEYS | {"pixel_format": "Mono10p"}, "Mono10p is packed"),
        (ARAVIS_KEYS | {"size_px": (0, 1080)}, "size_px"),
        (ARAVIS_KEYS | {"latency_ms": -1}, "latency_ms"),
    ],
)
def test_validation_error_names_invalid_key(keys, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        CameraSettings(**keys)


@pytest.mark.parametrize("pattern", ["RGGB", "GRBG", "GBRG", "BGGR"])
def test_bayer_format_name_gives_its_first_two_pixels(pattern):
    """This is GenICam's definition. Aravis's fake camera swaps red and blue."""
    intensities = {"R": 3000, "G": 200, "B": 10}
    pixel_format = PIXEL_FORMATS[f"Bayer{pattern[:2]}12"]
    mosaic = np.tile(np.reshape([intensities[color] for color in pattern], (2, 2)), (4, 4))
    rgb = cv2.cvtColor(mosaic.astype(pixel_format.dtype), getattr(cv2, pixel_format.rgb_conversion))
    assert rgb[4, 4].tolist() == [3000, 200, 10]


def test_docs_list_every_key_and_have_valid_examples():
    page = (ROOT / "docs/cameras.md").read_text("utf-8")
    assert [key for key in CameraSettings.model_fields if f"`{key}`" not in page] == []
    examples = [tomllib.loads(text) for text in re.findall("```toml\n(.*?)```", page, re.DOTALL)]
    assert [CameraSettings(**tables.get("inspection", tables)["camera"]) for tables in examples]
