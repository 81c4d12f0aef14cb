"""Data types for an imperfection on a weld and its measured sizes."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from weldsight.array_types import Floats, Image


class Measurement(NamedTuple):
    """A size and its standard uncertainty."""

    mm: float
    sigma_mm: float


@dataclass(frozen=True, eq=False)
class Sizes:
    """The position and sizes of an imperfection. None means not measured.

    Attributes:
        point_mm: (3,) center on the surface, in the left camera's frame.
        point_sigma_mm: Radial uncertainty of `point_mm`.
        length: Along the surface.
        diameter: The maximum width of a pore.
        depth: Below the surrounding surface.
        below_resolution: The depth was estimated, but is indistinguishable from noise.
        height: The h of a laser finding, at its worst profile.
        partial: Part of the imperfection is not visible, so its sizes are lower bounds.
        path_mm: (K, 3) along a crack or around a pore, in the left camera's frame.
    """

    point_mm: Floats | None = None
    point_sigma_mm: float | None = None
    length: Measurement | None = None
    diameter: Measurement | None = None
    depth: Measurement | None = None
    below_resolution: bool = False
    height: Measurement | None = None
    partial: bool = False
    path_mm: Floats | None = None


@dataclass(frozen=True, eq=False)
class Finding:
    """One imperfection, observed in one or more frames. Flags are named as in `findings.csv`.

    Attributes:
        label: The detector's class, or the laser scan's imperfection type.
        source: The sensor that found it.
        frame: The name of the frame with the best observation.
        sizes: Its position and sizes.
        frame_count: The number of frames in which it was observed.
        score: The detector's confidence, or None if another method found it.
        doubtful: It is unconfirmed, and may be a false positive.
        carried: It was not visible in some frames, and its geometry comes from the others.
        learned_from_simulation: The detector learned its class from simulated images only.
        box_px: x0, y0, x1, y1 in `frame`.
        weld_point_mm: (3,) position in the first camera frame of its sequence segment.
        base_point_mm: (3,) position in the robot's base frame, if poses were given.
        span_mm: Its start and end along a laser scan.
        thumbnail: An RGB crop around it.
    """

    label: str
    source: Literal["stereo", "laser"]
    frame: str
    sizes: Sizes
    frame_count: int = 1
    score: float | None = None
    doubtful: bool = False
    carried: bool = False
    learned_from_simulation: bool = False
    box_px: Floats | None = None
    weld_point_mm: Floats | None = None
    base_point_mm: Floats | None = None
    span_mm: tuple[float, float] | None = None
    thumbnail: Image | None = field(default=None, repr=False)
