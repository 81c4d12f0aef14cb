"""Selection of the scales at which the detector processes an image."""

import math

import cv2

from weldsight.array_types import Image, Size

SIZE_DIVISOR_PX = 32  # The networks' input sides must be multiples of this.
_MAX_SCALE = 0.8  # A pore of 8 px is still detected at this scale; empirical.
_MIN_SCALE_RATIO = 1.45  # A finer scale is added only if it magnifies this much; empirical.
_MAX_SCALE_RATIO = 3.0  # Between consecutive scales; empirical.
_TARGET_MM_PER_PX = 0.12  # At 0.15, a crack 0.1 mm wide can be lost among the bead's ripples.
_STEPS_PER_OCTAVE = 3  # Quantization of a scale that is derived from `mm_per_px`.


def select_scales(size: Size, side_px: int, mm_per_px: float | None = None) -> list[float]:
    """Return the resize factors for an image of `size`, from coarsest to finest.

    The first fits the longer side to `side_px`, and a large image gets finer ones too. If the
    pixel size `mm_per_px` is known, a single scale is returned.
    """
    base_scale = side_px / max(size)
    if mm_per_px:
        target_scale = min(mm_per_px / _TARGET_MM_PER_PX, _MAX_SCALE)
        # Quantize, so that small changes of the working distance reuse one compiled graph.
        step = max(round(_STEPS_PER_OCTAVE * math.log2(target_scale / base_scale)), 0)
        return [base_scale * 2 ** (step / _STEPS_PER_OCTAVE)]
    total_ratio = _MAX_SCALE / base_scale
    if total_ratio < _MIN_SCALE_RATIO:
        return [base_scale]
    step_count = math.ceil(math.log(total_ratio, _MAX_SCALE_RATIO))
    return [base_scale * total_ratio ** (step / step_count) for step in range(step_count + 1)]


def compute_input_size(size: Size, scale: float) -> Size:
    """Return `size` times `scale`, rounded to multiples of `SIZE_DIVISOR_PX`.

    The image is stretched instead of padded, because a padded border resembles a plate edge.
    """
    width, height = (
        max(2, round(scale * side / SIZE_DIVISOR_PX)) * SIZE_DIVISOR_PX for side in size
    )
    return width, height


def resize_to_scale(rgb: Image, scale: float) -> Image:
    """Return `rgb` resized to the network's input size at `scale`."""
    width, height = compute_input_size((rgb.shape[1], rgb.shape[0]), scale)
    # Halve with area averaging first, so that the final bilinear step does not alias.
    while rgb.shape[1] >= 2 * width and rgb.shape[0] >= 2 * height:
        rgb = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(rgb, (width, height))
