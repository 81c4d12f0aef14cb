"""The dimensions that a laser scan gives for a finished weld."""

from dataclasses import dataclass, field
from typing import Literal

from weldsight.array_types import Floats

Dimension = Literal[
    "width",
    "height",  # Of a butt weld's reinforcement.
    "convexity",  # Of a fillet weld.
    "undercut_left",
    "undercut_right",
    "underfill",
    "misalignment",
]
WeldType = Literal["butt", "fillet"]
# Only "bead" has dimensions. "bare" and "open" mark a length that is unwelded or ground flush.
ProfileState = Literal[
    "bead",  # Weld metal between two plates. Individual dimensions may still be NaN.
    "bare",  # The plates are visible, without a bead.
    "open",  # The plates are visible, with a gap or an empty groove between them.
    "unseen",  # No stripe, a repeated frame, a plate out of view, or an unrecognized shape.
]


@dataclass(frozen=True, eq=False)
class BeadScan:
    """Measurements of N frames. NaN means not measured, or not applicable to this joint.

    The rows are ordered along the weld, which is the frame order unless the robot reversed. Rows
    may have equal distances. A butt weld has no convexity, and a fillet weld has no height,
    underfill or misalignment.
    """

    joint: WeldType | None  # None if no frame shows a bead.
    frame_names: list[str]
    distances_mm: Floats  # (N,) along the weld, non-decreasing.
    sizes_mm: dict[Dimension, Floats]  # Each (N,), non-negative.
    sigmas_mm: dict[Dimension, Floats]
    points_mm: Floats  # (N, 3) the bead's center, in the camera frame.
    base_points_mm: Floats | None  # The same in the robot's base frame, given poses.
    across_mm: Floats  # (M,) evenly spaced, with 0 at the bead's center.
    heights_mm: Floats  # (N, M) above the plates, or above the line between a fillet's toes.
    states: list[ProfileState]  # (N,)
    # Each (N,). The minimum depth, net of noise, of an undercut whose size is NaN because its
    # bottom is in shadow; otherwise NaN. It can reject a weld, but never accept one.
    lower_bounds_mm: dict[Dimension, Floats] = field(default_factory=dict)
    frame_gaps: list[str] = field(default_factory=list)  # Messages on missing and repeated frames.
    is_circumferential: bool = False  # Whether the poses show that the weld runs around a pipe.
