"""Cross-sections of weld joints in millimeters, with x across the seam and z toward the sensor."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats
from weldsight.geometry.joint_types import PlateJointType
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform

WeldPass = Literal["none", "tack", "root", "fill", "cap"]
JOINT_KINDS: tuple[PlateJointType, ...] = get_args(PlateJointType)

# Fill height after each pass, as a fraction of the plate thickness.
_FILL_FRACTIONS = {"tack": 0.3, "root": 0.25, "fill": 0.65, "cap": 1.0}
_U_GROOVE_RADIUS_RATIO = 0.45  # Root radius over groove depth.


@dataclass(frozen=True)
class Joint:
    """Two plates that meet at x = 0.

    z = 0 is the left plate's top face for butt joints and grooves, the lower plate for a lap
    joint, and the corner for a fillet or an outside corner.
    """

    kind: PlateJointType
    thickness_mm: float = 10.0
    gap_mm: float = 1.0
    mismatch_mm: float = 0.0  # Height of the right plate above the left one.
    bevel_deg: float = 30.0  # Angle of each sidewall from the vertical.
    root_face_mm: float = 1.0
    backing: bool = False  # Whether a backing strip is visible through the gap.
    weld: WeldPass = "none"  # The last pass that has been deposited.
    crown_mm: float = 1.0  # Height of the bead above the line between its toes.

    def compute_height_mm(self, x_mm: Floats) -> Floats:
        """Return the surface's z at each of `x_mm`; NaN where light passes through the gap."""
        mismatch_mm = np.where(x_mm > 0, self.mismatch_mm, 0.0)
        height_mm = self._compute_plate_height_mm(x_mm) + mismatch_mm
        if self.kind != "lap":
            floor_mm = -self.thickness_mm if self.backing else np.nan
            height_mm = np.where(np.abs(x_mm) < self.gap_mm / 2, floor_mm, height_mm)
        if self.weld == "none":
            return height_mm
        return np.fmax(height_mm, self._compute_bead_height_mm(x_mm))

    def compute_tracking_point_mm(self) -> tuple[float, float]:
        """Return x and z of the true tracking point.

        It is the intersection of a corner's faces, the midpoint of a root's edges, or a point on
        the weld metal.
        """
        if self.kind in ("fillet", "outside-corner"):
            return 0.0, self.mismatch_mm / 2 + self.gap_mm / (-2 if self.kind == "fillet" else 2)
        if self.kind == "lap":
            return 0.0, self.mismatch_mm
        if self.weld == "none":
            depth_mm = 0.0 if self.kind == "butt" else self._groove_depth_mm
            return 0.0, self.mismatch_mm * (1 if self.kind == "bevel" else 0.5) - depth_mm
        if self.kind != "bevel" or self.weld == "cap":
            return 0.0, float(self.compute_height_mm(np.zeros(1))[0])

        # In a partly filled bevel, intersect the groove's bisector with the bead by iteration.
        bevel_rad = math.radians(self.bevel_deg)
        apex_mm = self.mismatch_mm - self._groove_depth_mm - self.gap_mm / math.tan(bevel_rad)
        x_mm = z_mm = 0.0
        for _ in range(20):
            z_mm = float(self._compute_bead_height_mm(np.array([x_mm]))[0])
            x_mm = (z_mm - apex_mm) * math.tan(bevel_rad / 2) - self.gap_mm / 2
        return x_mm, z_mm

    @property
    def _groove_depth_mm(self) -> float:
        return max(self.thickness_mm - self.root_face_mm, 0.0)

    def _compute_plate_height_mm(self, x_mm: Floats) -> Floats:
        """Return z of the unwelded plates, without mismatch."""
        depth_mm = self._groove_depth_mm
        edge_distance_mm: Floats = np.maximum(np.abs(x_mm) - self.gap_mm / 2, 0)
        sidewall_slope = 1 / math.tan(math.radians(self.bevel_deg))
        sidewall_mm: Floats = np.minimum(edge_distance_mm * sidewall_slope - depth_mm, 0)
        match self.kind:
            case "butt":
                return np.zeros_like(x_mm)
            case "v-groove":
                return sidewall_mm
            case "bevel":
                return np.where(x_mm < 0, 0.0, sidewall_mm)
            case "u-groove":
                radius_mm = _U_GROOVE_RADIUS_RATIO * depth_mm
                tangent_x_mm = radius_mm * math.cos(math.radians(self.bevel_deg))
                arc_x_mm = np.minimum(edge_distance_mm, tangent_x_mm)
                arc_z_mm = radius_mm - np.sqrt(radius_mm**2 - arc_x_mm**2)
                z_mm: Floats = arc_z_mm + (edge_distance_mm - arc_x_mm) * sidewall_slope - depth_mm
                return np.minimum(z_mm, 0)
            case "fillet":
                return edge_distance_mm
            case "outside-corner":
                return -edge_distance_mm
            case "lap":
                return np.where(x_mm < 0, self.thickness_mm + self.gap_mm, 0.0)

    def _compute_bead_height_mm(self, x_mm: Floats) -> Floats:
        """Return z of a parabolic bead between its two toes, and NaN outside them."""
        fill_mm = _FILL_FRACTIONS[self.weld] * self.thickness_mm
        half_gap_mm = self.gap_mm / 2
        half_width_mm = half_gap_mm + 0.5 * fill_mm + 1
        chord_mm, crown_mm = 0.0 * x_mm, self.crown_mm
        if self.kind == "fillet":
            chord_mm += half_width_mm - half_gap_mm
        elif self.kind == "outside-corner":
            chord_mm -= half_width_mm - half_gap_mm
            crown_mm = half_width_mm - half_gap_mm + 0.2 * self.crown_mm  # It rounds the corner.
        elif self.kind == "lap":
            x_mm = x_mm - half_width_mm
            chord_mm += fill_mm * (half_width_mm - x_mm) / (2 * half_width_mm)
        elif self.kind != "butt":
            half_width_mm = half_gap_mm + 1 + fill_mm * math.tan(math.radians(self.bevel_deg))
            if self.kind == "u-groove":
                half_width_mm += _U_GROOVE_RADIUS_RATIO * self._groove_depth_mm
            chord_mm += fill_mm - self.thickness_mm
        parabola = 1 - (x_mm / half_width_mm) ** 2
        return np.where(parabola >= 0, chord_mm + crown_mm * parabola, np.nan)


def sample_joint(rng: Generator) -> Joint:
    """Return a joint of a random type and size. Six in ten are unwelded."""
    kind = JOINT_KINDS[rng.integers(len(JOINT_KINDS))]
    thickness_range_mm = (0.6, 12) if kind in ("lap", "butt") else (4, 25)
    thickness_mm = sample_log_uniform(rng, *thickness_range_mm)
    max_gap_mm = 1.5 if kind == "lap" else 5
    passes: tuple[WeldPass, ...] = ("none",) * 6 + ("tack", "root", "fill", "cap")
    return Joint(
        kind=kind,
        thickness_mm=thickness_mm,
        gap_mm=0.0 if sample_bernoulli(rng, 0.35) else sample_log_uniform(rng, 0.2, max_gap_mm),
        mismatch_mm=rng.normal(0, 0.6) * sample_bernoulli(rng, 0.5),
        bevel_deg=rng.uniform(10, 25) if kind == "u-groove" else rng.uniform(20, 55),
        root_face_mm=rng.uniform(0, 0.25) * thickness_mm,
        backing=sample_bernoulli(rng, 0.4),
        weld=passes[rng.integers(len(passes))],
        crown_mm=rng.uniform(0.05, 0.25) * thickness_mm,
    )
