"""Input normalization that removes the camera's bit depth, gain and black level."""

import cv2
import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.runtime.model_card import IntensityScaling

SQRT_OFFSET = 0.02  # Limits the square root's noise gain in the darkest pixels. Empirical.
MIN_RELATIVE_RANGE = 1e-4  # A smaller range is rounding error from resizing a constant image.


def normalize_intensity(
    image: Image, scaling: IntensityScaling, out: Floats | None = None
) -> Floats:
    """Map a gray `image` to float32 in about 0..1, writing to `out` if it is given.

    A constant image gives a constant result.
    """
    minimum, maximum, _, _ = cv2.minMaxLoc(image)
    is_varying = maximum - minimum > MIN_RELATIVE_RANGE * abs(maximum)
    gain = 1 / (maximum - minimum) if is_varying else 0.0
    if scaling == "equalise":
        image_uint8 = cv2.convertScaleAbs(image, alpha=255 * gain, beta=-255 * gain * minimum)
        return np.multiply(cv2.equalizeHist(image_uint8), np.float32(1 / 255), out=out)
    # The square root amplifies a dim stripe next to bright spatter, as equalization does, but
    # amplifies the noise less.
    scaled = cv2.addWeighted(image, gain, image, 0, SQRT_OFFSET - minimum * gain, out, cv2.CV_32F)
    return np.asarray(cv2.sqrt(scaled, scaled), np.float32)
