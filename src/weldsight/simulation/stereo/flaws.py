"""Flaw specifications, and the ground truth of the flaws that are generated from them."""

from dataclasses import dataclass

from numpy.random import Generator

from weldsight.array_types import Floats

FLAW_LABELS = ("pore", "crack", "lack_of_fusion", "spatter")
_LABEL_PROBABILITIES = (0.45, 0.25, 0.15, 0.15)
_FIELD_RANGES = {
    "length_mm": (1, 100),
    "diameter_mm": (0.2, 6),
    "depth_mm": (0, 3),
    "along_mm": (-500, 500),
    "side": (-7, 7),
    "angle_deg": (-360, 360),
}


@dataclass(frozen=True)
class Flaw:
    """The specification of a flaw to generate. A field that is None is chosen at random."""

    label: str  # One of `FLAW_LABELS`.
    length_mm: float | None = None  # Of a crack or lack of fusion.
    diameter_mm: float | None = None  # Of a pore's rim or a spatter drop.
    depth_mm: float | None = None  # Of a pore.
    along_mm: float | None = None  # From the weld's center to the flaw's center.
    side: float | None = None  # 0 on the bead's center line, -1 and 1 at the toes.
    angle_deg: float | None = None  # Of a crack: 0 is longitudinal, 90 transverse.

    def __post_init__(self) -> None:
        if self.label not in FLAW_LABELS:
            raise ValueError(f"label must be one of {', '.join(FLAW_LABELS)}, got {self.label!r}")
        for name, (low, high) in _FIELD_RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise ValueError(f"{name} must be from {low} to {high}, got {value}")

    @property
    def is_round(self) -> bool:
        """Whether the flaw has a diameter instead of a length."""
        return self.label in ("pore", "spatter")


@dataclass(frozen=True, eq=False)
class FlawTruth:
    """The ground truth of a generated flaw, in the weld frame."""

    label: str
    point_mm: Floats  # (3,) center, on the surface as it would be without the flaw
    path_mm: Floats  # (K, 3) center line, or rim
    outline_mm: Floats  # (K, 3) outline with a margin, like that of a manual annotation
    length_mm: float | None = None
    diameter_mm: float | None = None
    depth_mm: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class ProjectedFlaw(FlawTruth):
    """The ground truth of a flaw in one stereo scene, with 3D points in the left camera's frame.

    Pixel coordinates start at the left image's outer corner, and are not clipped to the image.
    """

    outline_px: Floats  # (K, 2)
    box_px: Floats  # (4,) x0, y0, x1, y1
    occluded_fraction: float  # Of `path_mm`: occluded in the left image, or outside it.


def sample_flaws(rng: Generator, count: int) -> list[Flaw]:
    """Return `count` specifications with random labels and no other constraint."""
    return [Flaw(str(label)) for label in rng.choice(FLAW_LABELS, count, p=_LABEL_PROBABILITIES)]
