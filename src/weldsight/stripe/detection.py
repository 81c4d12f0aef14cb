"""The finder's full result for one frame, which later stages measure further."""

from typing import NamedTuple

from weldsight.array_types import Floats, Image
from weldsight.stripe.raw_centers import measure_raw_centers
from weldsight.stripe.result import Stripe


class StripeDetection(NamedTuple):
    """A stripe, and the gray image of the searched region in which it was found.

    `gray` may be a view of the frame, so use a detection before the camera reuses its buffer.
    To store a result, keep only `stripe`.
    """

    stripe: Stripe
    gray: Image  # (H, W), read-only. `stripe.roi_origin_px` relates it to the stripe's points.

    def measure_raw_points_px(self) -> Floats:
        """Return the (N, 2) unsmoothed centers as x and y in the frame.

        They are measured on request, because tracking does not need them.
        """
        if self.stripe.status == "lost":
            return self.stripe.points_px
        return measure_raw_centers(self.stripe, self.gray)
