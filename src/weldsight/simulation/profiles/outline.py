"""A cross-section's outline as labeled surfaces, which is drawn from the joint outward.

Points are complex numbers, x + iz, in units of the view's width.
"""

import cmath
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from weldsight.array_types import ComplexPoints
from weldsight.geometry.profile_labels import SurfaceLabel

_ARC_STEP = 0.006  # Short enough that an arc's vertices do not show as bends.


@dataclass(eq=False)
class OutlineSurface:
    """One smooth part of an outline."""

    points: ComplexPoints
    label: SurfaceLabel
    reflectance: float = 1.0  # 0 if it returns no light.
    is_outlier: bool = False  # A spatter drop.


class OutlineJoint(NamedTuple):
    """A feature that a tracker may follow, provided that enough of each of its `sides` is seen."""

    names: tuple[str, ...]
    point: complex
    sides: tuple[list[OutlineSurface], ...]
    width: float = 0.0
    min_side_fraction: float = 0.03  # Of the profile's length.


@dataclass
class Outline:
    """The surfaces on one side of a joint, and the position and angle at which it continues."""

    position: complex = 0j
    angle_rad: float = 0.0
    surfaces: list[OutlineSurface] = field(default_factory=list)
    joints: list[OutlineJoint] = field(default_factory=list)

    def add_arc(
        self, length: float, turn_rad: float, label: SurfaceLabel = SurfaceLabel.PLATE
    ) -> OutlineSurface:
        """Continue with a new surface that turns upward by `turn_rad`."""
        self.surfaces.append(OutlineSurface(np.array([self.position]), label))
        self.extend_surface(length, turn_rad)
        return self.surfaces[-1]

    def extend_surface(self, length: float, turn_rad: float) -> None:
        """Continue the last surface with an arc, which is straight if `turn_rad` is 0."""
        count = max(int(length / _ARC_STEP), 8) if turn_rad else 1
        angles_rad = self.angle_rad + turn_rad * (np.arange(count) + 0.5) / count
        points = self.position + np.exp(1j * angles_rad).cumsum() * (length / count)
        surface = self.surfaces[-1]
        surface.points = np.concatenate([surface.points, points])
        self.position, self.angle_rad = complex(points[-1]), self.angle_rad + turn_rad

    def add_offsets(self, offsets: ComplexPoints, label: SurfaceLabel) -> OutlineSurface:
        """Continue through (N,) `offsets`, which are along and normal to the current direction."""
        points = self.position + np.append(0, offsets) * cmath.rect(1, self.angle_rad)
        self.surfaces.append(OutlineSurface(points, label))
        self.position = complex(points[-1])
        return self.surfaces[-1]

    def add_shadow(self, offset: complex) -> None:
        """Continue after an unlit `offset`, along and normal to the current direction."""
        self.add_offsets(np.array([offset]), SurfaceLabel.OPENING).reflectance = 0.0

    def mirror_horizontally(self) -> None:
        """Mirror the outline about x = 0, which makes it a joint's left side."""
        for surface in self.surfaces:
            surface.points = -surface.points[::-1].conj()
        self.surfaces.reverse()
        self.joints = [joint._replace(point=-joint.point.conjugate()) for joint in self.joints]
