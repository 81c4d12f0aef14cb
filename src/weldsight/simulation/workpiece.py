"""A long, curved joint with tack welds, for closed-loop tracking simulations."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from weldsight.array_types import Floats
from weldsight.simulation.joints import Joint

_TACK_LENGTH_MM = 8.0
_GLARE_LENGTH_MM = 12.0

DEFAULT_JOINTS = {
    "butt": Joint("butt", thickness_mm=4, gap_mm=1),
    "v-groove": Joint("v-groove", thickness_mm=12, gap_mm=1.5, bevel_deg=35),
    "u-groove": Joint("u-groove", thickness_mm=14, gap_mm=1.5, bevel_deg=20),
    "bevel": Joint("bevel", thickness_mm=12, gap_mm=2, bevel_deg=40),
    "fillet": Joint("fillet", thickness_mm=12, gap_mm=0),
    "outside-corner": Joint("outside-corner", thickness_mm=12, gap_mm=0),
    "lap": Joint("lap", thickness_mm=3, gap_mm=0),
    "bead": Joint("v-groove", thickness_mm=6, weld="cap", crown_mm=2),
}


@dataclass(frozen=True)
class Workpiece:
    """An endless seam that deviates in x and z from the programmed path, the base frame's y axis.

    Two tack welds and one interval of saturating glare repeat every `length_mm`.
    """

    joint: Joint
    length_mm: float = 200.0

    @property
    def tack_intervals_mm(self) -> list[tuple[float, float]]:
        """The start and end y of each tack weld in the first period."""
        starts_mm = (fraction * self.length_mm for fraction in (0.3, 0.8))
        return [(start_mm, start_mm + _TACK_LENGTH_MM) for start_mm in starts_mm]

    @property
    def glare_interval_mm(self) -> tuple[float, float]:
        """The start and end y of the glare in the first period."""
        start_mm = 0.52 * self.length_mm
        return start_mm, start_mm + _GLARE_LENGTH_MM

    def compute_seam_point_mm(self, y_mm: float) -> Floats:
        """Return the (3,) true tracking point at `y_mm`, in the base frame."""
        x_mm = 1.5 + 2.0 * math.sin(2 * math.pi * y_mm / 260)
        z_mm = -1.0 + 1.2 * math.sin(2 * math.pi * y_mm / 370 + 0.5)
        return np.array([x_mm, y_mm, z_mm])

    def is_in_glare(self, y_mm: float) -> bool:
        """Return whether glare saturates the camera at `y_mm`."""
        return self._is_in_interval(y_mm, self.glare_interval_mm)

    def get_joint(self, y_mm: float) -> Joint:
        """Return the cross-section at `y_mm`. Only an unwelded joint has tack welds."""
        is_on_tack = any(
            self._is_in_interval(y_mm, interval_mm) for interval_mm in self.tack_intervals_mm
        )
        if is_on_tack and self.joint.weld == "none":
            return replace(self.joint, weld="tack")
        return self.joint

    def compute_shift_mm(self, sensor_position_mm: Floats) -> tuple[float, float]:
        """Return x and z of the joint's origin in a laser frame at the (3,) given position."""
        seam_point_mm = self.compute_seam_point_mm(float(sensor_position_mm[1]))
        x_mm, _, z_mm = seam_point_mm - sensor_position_mm
        tracking_x_mm, tracking_z_mm = self._tracking_point_mm
        return x_mm - tracking_x_mm, z_mm - tracking_z_mm

    @cached_property
    def _tracking_point_mm(self) -> tuple[float, float]:
        return self.joint.compute_tracking_point_mm()

    def _is_in_interval(self, y_mm: float, interval_mm: tuple[float, float]) -> bool:
        return interval_mm[0] <= y_mm % self.length_mm < interval_mm[1]
