"""Tests of bit depth conversion."""

import numpy as np

from weldsight.imaging.conversion import BitDepthConverter, convert_to_rgb8


def test_dark_frame_of_twelve_bit_camera_stays_dark():
    bright, dark = (np.full((16, 16), intensity, np.uint16) for intensity in (4095, 1023))
    converter = BitDepthConverter()
    assert [converter.convert_frame(frame).max() for frame in (bright, dark, bright)] == [
        255,
        64,
        255,
    ]
    assert convert_to_rgb8(dark).max() == 255  # On its own, it reads as a bright 10-bit frame.
