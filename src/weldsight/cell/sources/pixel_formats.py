"""The supported GenICam pixel formats: those with one or two whole bytes for each sample."""

from typing import NamedTuple


class PixelFormat(NamedTuple):
    """The memory layout of a pixel format."""

    dtype: str
    channel_count: int = 1
    rgb_conversion: str | None = None  # The name of the `cv2.cvtColor` code, if one is needed.


_DTYPE_BY_BIT_DEPTH = {8: "u1", 10: "<u2", 12: "<u2", 14: "<u2", 16: "<u2"}
PIXEL_FORMATS = {
    **{f"Mono{bits}": PixelFormat(dtype) for bits, dtype in _DTYPE_BY_BIT_DEPTH.items()},
    # Older cameras append "Packed" to these two names, for the same three bytes.
    **dict.fromkeys(("RGB8", "RGB8Packed"), PixelFormat("u1", 3)),
    **dict.fromkeys(("BGR8", "BGR8Packed"), PixelFormat("u1", 3, "COLOR_BGR2RGB")),
    **{
        f"Bayer{pattern[:2]}{bits}": PixelFormat(dtype, 1, f"COLOR_Bayer{pattern}2RGB")
        for pattern in ("RGGB", "GRBG", "GBRG", "BGGR")
        for bits, dtype in _DTYPE_BY_BIT_DEPTH.items()
    },
}


def normalize_pixel_format(name: str) -> str:
    """Return the key of `PIXEL_FORMATS` that equals `name` in any case, or raise ValueError."""
    for canonical_name in PIXEL_FORMATS:
        if canonical_name.casefold() == name.casefold():
            return canonical_name
    raise ValueError(
        f"{name} is packed or unknown. Use Mono8, Mono10, Mono12, Mono14, Mono16, RGB8, BGR8, "
        "or an unpacked Bayer format such as BayerRG8"
    )
