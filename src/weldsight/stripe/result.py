"""The laser stripe that was found in one frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from weldsight.array_types import Floats, Mask, Size, compute_band_indices

Orientation = Literal["horizontal", "vertical"]
StripeStatus = Literal["ok", "partial", "lost"]
StripeCause = Literal["no_stripe", "multiple_stripes"]
MIN_OK_COVERAGE = 0.75  # Below it, the status is "partial".


@dataclass(frozen=True, eq=False)
class Stripe:
    """A smoothed center line: at most one point per column, or per row if it is vertical.

    The points are ordered along the stripe. A `Stripe` holds no reference to its frame.
    """

    points_px: Floats  # (N, 2) x and y in the frame.
    uncertainty: Floats  # (N,) in 0..1.
    width_px: Floats  # (N,) full width at half maximum, along the column or row.
    coverage: float  # Fraction of the searched columns or rows that have a point.
    orientation: Orientation | None  # None if the stripe is lost.
    frame_size_px: Size
    roi_origin_px: tuple[int, int] = (0, 0)  # The searched region's x0 and y0; 0 if lost.
    cause: StripeCause | None = None  # Why the stripe is lost; None if it has points.
    # Standard deviation of an offset that all points share, along their column or row. It is 0
    # for a symmetric cross-section, and does not average out.
    systematic_sigma_px: float = 0.0

    def __post_init__(self) -> None:
        count = len(self.points_px)
        shapes = (self.points_px.shape, self.uncertainty.shape, self.width_px.shape)
        if shapes != ((count, 2), (count,), (count,)):
            raise ValueError(
                "points_px, uncertainty and width_px must have the shapes (N, 2), (N,) and (N,), "
                f"got {shapes}."
            )

    @classmethod
    def lost(cls, frame_size_px: Size, cause: StripeCause = "no_stripe") -> Stripe:
        """Return a stripe without points."""
        return cls(
            np.empty((0, 2)), np.empty(0), np.empty(0), 0.0, None, frame_size_px, cause=cause
        )

    @property
    def status(self) -> StripeStatus:
        """The status: "lost" without points, otherwise "ok" or "partial" by coverage."""
        if len(self.points_px) == 0:
            return "lost"
        return "ok" if self.coverage >= MIN_OK_COVERAGE else "partial"

    def mask(self) -> Mask:
        """Return the (H, W) mask of pixels within half of the stripe's width of a point."""
        mask = np.zeros(self.frame_size_px[::-1], bool)
        is_vertical = self.orientation == "vertical"
        view = mask.T if is_vertical else mask
        columns, rows_px = (self.points_px[:, ::-1] if is_vertical else self.points_px).T
        rows, point_indices = compute_band_indices(rows_px, self.width_px / 2, len(view))
        view[rows, columns.astype(int)[point_indices]] = True
        return mask
