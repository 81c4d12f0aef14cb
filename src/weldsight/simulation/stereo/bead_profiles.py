"""Parametric cross-sections of finished butt and fillet welds, with their exact dimensions.

A point of a cross-section is a complex number in millimeters: x across the weld, plus i times z.
"""

import cmath
import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from weldsight.array_types import ComplexPoints
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_sign

SIZE_NAMES = (
    "width",
    "height",
    "convexity",
    "undercut_left",
    "undercut_right",
    "underfill",
    "misalignment",
)
# Sample positions on a plate, outward from the toe. They are dense where an undercut can be.
_TOE_DISTANCES_MM = np.r_[np.arange(0, 4, 0.004), np.arange(4, 60, 0.05)]
_FACE_POSITIONS = np.linspace(-1, 1, 1001)  # From the left toe to the right toe.


class ProfileFlaw(NamedTuple):
    """An undercut or underfill from `start_mm` to `stop_mm` along the weld.

    It is half as deep at its ends as in its middle. Underfill spans a butt weld's whole face, and
    its depth is measured from the lower plate.
    """

    kind: Literal["undercut_left", "undercut_right", "underfill"]
    start_mm: float
    stop_mm: float
    depth_mm: float
    width_mm: float = 1.0  # Of an undercut.
    roundness: float = 2.0  # Exponent of its cross-section: 1 is a V, 2 a parabola, 3 nearly a U.

    def compute_depth_mm(self, along_mm: float) -> float:
        """Return the depth at `along_mm`, or 0 outside the flaw."""
        fraction = (along_mm - self.start_mm) / (self.stop_mm - self.start_mm)
        if not 0 <= fraction <= 1:
            return 0.0
        return self.depth_mm * min(1.0, 2 - 1.5 * abs(2 * fraction - 1))


class SpatterDrop(NamedTuple):
    """A hemisphere of spatter. It does not affect the weld's true dimensions."""

    across_mm: float
    along_mm: float
    radius_mm: float


class WeldCrossSection(NamedTuple):
    """The surface and the true dimensions at one position along a weld."""

    points_mm: ComplexPoints  # From left to right. A fillet's undercut may overhang.
    sizes_mm: dict[str, float]  # By `SIZE_NAMES`; NaN if not applicable, or outside the weld.


@dataclass(frozen=True)
class ParametricWeld:
    """A weld from 0 to `length_mm`. Outside that range, the plates meet without a bead."""

    joint: Literal["butt", "fillet"] = "butt"
    length_mm: float = 60.0
    width_mm: float = 10.0
    crown_mm: float = 1.5  # Above the line between the toes; negative for a concave fillet.
    misalignment_mm: float = 0.0  # Right plate above the left; unequal legs for a fillet.
    distortion_deg: float = 0.0  # Angular distortion; positive folds the plates upward.
    pipe_radius_mm: float = math.inf  # For a longitudinal butt weld on a pipe.
    variation: float = 0.1  # Relative amplitude of width, crown and misalignment along the weld.
    ripple_mm: float = 0.03
    skew: float = 0.0  # From -1 to 1; shifts the crown toward one toe.
    flaws: tuple[ProfileFlaw, ...] = ()
    spatter: tuple[SpatterDrop, ...] = ()

    def compute_section(self, along_mm: float) -> WeldCrossSection:
        """Return the cross-section at `along_mm`."""
        is_welded = 0 <= along_mm <= self.length_mm
        width_mm = self._modulate_size(self.width_mm, along_mm, scale_mm=7)
        crown_mm = self._modulate_size(self.crown_mm, along_mm, scale_mm=5)
        step_mm = self._modulate_size(self.misalignment_mm, along_mm, scale_mm=23)
        joint_angle_deg = 90 if self.joint == "fillet" else 0
        plate_angle_rad = math.radians(self.distortion_deg + joint_angle_deg) / 2
        half_width_mm = width_mm / 2 if is_welded else 1e-3
        toe_height_mm = half_width_mm * math.tan(plate_angle_rad)
        toes_mm = [side * (half_width_mm + 0.5j * step_mm) + 1j * toe_height_mm for side in (-1, 1)]
        flaws = [flaw for flaw in self.flaws if is_welded and flaw.compute_depth_mm(along_mm)]
        sizes_mm = dict.fromkeys(SIZE_NAMES, math.nan)

        plates_mm = []
        for side, toe_mm, kind in (
            (-1, toes_mm[0], "undercut_left"),
            (1, toes_mm[1], "undercut_right"),
        ):
            undercuts_mm = [
                _compute_undercut_profile(flaw, along_mm) for flaw in flaws if flaw.kind == kind
            ]
            depths_mm = np.max([np.zeros_like(_TOE_DISTANCES_MM), *undercuts_mm], axis=0)
            sizes_mm[kind] = float(depths_mm.max())
            plate_mm = (_TOE_DISTANCES_MM - 1j * depths_mm) * cmath.rect(1, plate_angle_rad)
            plates_mm.append(toe_mm + side * plate_mm.real + 1j * plate_mm.imag)

        underfills_mm = [
            flaw.compute_depth_mm(along_mm) for flaw in flaws if flaw.kind == "underfill"
        ]
        if underfills_mm:
            crown_mm = -max(underfills_mm) - abs(step_mm) / 2
        ripples_mm = self.ripple_mm * np.sin(4.5 * along_mm + 7 * _FACE_POSITIONS**2)
        skewed_crown_mm = crown_mm * (1 + self.skew * _FACE_POSITIONS)
        face_heights_mm = (1 - _FACE_POSITIONS**2) * (skewed_crown_mm + ripples_mm)
        chord_mm = toes_mm[1] - toes_mm[0]
        relative_heights = 1j * is_welded * face_heights_mm / abs(chord_mm)
        face_mm = toes_mm[0] + chord_mm * ((_FACE_POSITIONS + 1) / 2 + relative_heights)

        points_mm = np.r_[plates_mm[0][::-1], face_mm[1:-1], plates_mm[1]]
        for drop in self.spatter:
            distances_mm2 = (points_mm.real - drop.across_mm) ** 2 + (along_mm - drop.along_mm) ** 2
            points_mm += 1j * np.sqrt(np.maximum(drop.radius_mm**2 - distances_mm2, 0))
        points_mm = self._wrap_around_pipe(points_mm[np.abs(points_mm.real) < self.pipe_radius_mm])
        if not is_welded:
            return WeldCrossSection(points_mm, dict.fromkeys(SIZE_NAMES, math.nan))

        sizes_mm["width"] = float(abs(np.diff(self._wrap_around_pipe(np.array(toes_mm)))[0]))
        if self.joint == "butt":
            sizes_mm["height"] = float(face_heights_mm.max())
            sizes_mm["underfill"] = float(min(toe.imag for toe in toes_mm) - face_mm.imag.min())
            sizes_mm["misalignment"] = abs(step_mm) * math.cos(plate_angle_rad)
        else:
            sizes_mm["convexity"] = float(face_heights_mm.max())
        return WeldCrossSection(points_mm, sizes_mm)

    def _modulate_size(self, size_mm: float, along_mm: float, scale_mm: float) -> float:
        """Vary a size sinusoidally. `scale_mm` is the length per radian, and also the phase."""
        return size_mm * (1 + self.variation * math.sin(along_mm / scale_mm + scale_mm))

    def _wrap_around_pipe(self, points_mm: ComplexPoints) -> ComplexPoints:
        radius_mm = self.pipe_radius_mm
        if math.isinf(radius_mm):
            return points_mm
        rotations = np.exp(-1j * points_mm.real / radius_mm)
        return np.asarray(1j * ((radius_mm + points_mm.imag) * rotations - radius_mm))


def sample_weld(rng: Generator, length_mm: float = 60.0) -> ParametricWeld:
    """Return a random weld in which most 12 mm segments contain a flaw.

    Use `dataclasses.replace` to override individual dimensions.
    """
    is_butt, width_mm = sample_bernoulli(rng, 0.6), rng.uniform(6, 16)
    flaws = []
    for start_mm in np.arange(1, length_mm - 10, 12).tolist():
        stop_mm = start_mm + rng.uniform(2, 10)
        if is_butt and sample_bernoulli(rng, 0.2):
            depth_mm = sample_log_uniform(rng, 0.3, 1.2)
            flaws.append(ProfileFlaw("underfill", start_mm, stop_mm, depth_mm))
            continue
        for kind in ("undercut_left", "undercut_right"):
            undercut = ProfileFlaw(
                kind,
                start_mm,
                stop_mm,
                depth_mm=sample_log_uniform(rng, 0.05, 1),
                width_mm=rng.uniform(0.5, 2),
                roundness=rng.uniform(1.3, 3),
            )
            if sample_bernoulli(rng, 0.6):
                flaws.append(undercut)
    crown_ratio = rng.uniform(0.06, 0.25) if is_butt else rng.uniform(-0.06, 0.16)
    misalignment_mm = sample_sign(rng) * rng.uniform(0, 1.5) * sample_bernoulli(rng, 0.7)
    distortion_deg = rng.normal(0, 2)
    is_pipe = is_butt and sample_bernoulli(rng, 0.25)
    return ParametricWeld(
        joint="butt" if is_butt else "fillet",
        length_mm=length_mm,
        width_mm=width_mm,
        crown_mm=width_mm * crown_ratio,
        misalignment_mm=misalignment_mm,
        distortion_deg=distortion_deg,
        pipe_radius_mm=sample_log_uniform(rng, 40, 400) if is_pipe else math.inf,
        ripple_mm=rng.uniform(0.01, 0.06),
        skew=rng.uniform(-0.3, 0.3),
        flaws=tuple(flaws),
        spatter=tuple(
            SpatterDrop(rng.normal(0, 12), rng.uniform(0, length_mm), rng.uniform(0.25, 0.9))
            for _ in range(rng.poisson(length_mm / 10))
        ),
    )


def _compute_undercut_profile(flaw: ProfileFlaw, along_mm: float) -> NDArray[np.float64]:
    """Return the depth of an undercut at each of `_TOE_DISTANCES_MM`."""
    offsets = np.minimum(np.abs(2 * _TOE_DISTANCES_MM / flaw.width_mm - 1), 1)
    return np.asarray(flaw.compute_depth_mm(along_mm) * (1 - offsets**flaw.roundness))
