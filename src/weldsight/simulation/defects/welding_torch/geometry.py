"""Random torch shapes, as solids of revolution. Lengths and radii are in nozzle widths."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform

SurfacePattern = Literal["smooth", "knurled", "ribbed", "hexagonal"]

# Repeated entries are sampled more often.
_METALS = ("copper", "copper", "brass", "brass", "nickel", "steel", "black")
_PLASTICS = ("black", "black", "black", "steel", "paint", "white")
_HANDLE_PATTERNS: tuple[SurfacePattern, ...] = ("smooth",) * 3 + ("ribbed", "hexagonal")
_COLLAR_PATTERNS: tuple[SurfacePattern, ...] = ("smooth",) * 3 + ("knurled", "ribbed", "hexagonal")

_AXIAL_POSITIONS = np.linspace(0, 1, 48)  # Where the radius of a curved part is sampled.


@dataclass(frozen=True, eq=False)
class TorchPart:
    """One section of a torch along its axis."""

    material: str
    length: float
    radii: Floats  # Evenly spaced from the front of the part to its back.
    pattern: SurfacePattern = "smooth"

    def resample_radii(self, row_count: int) -> Floats:
        """Return `radii` interpolated to `row_count` evenly spaced positions."""
        knot_count = len(self.radii)
        positions = np.arange(row_count) * ((knot_count - 1) / (row_count - 1))
        return np.asarray(np.interp(positions, np.arange(knot_count), self.radii))


@dataclass(frozen=True)
class TorchShape:
    """The parts of a torch, listed from the tip backward."""

    tip_parts: list[TorchPart]  # What protrudes from the nozzle: wire, contact tip or tungsten.
    body_parts: list[TorchPart]  # The first is the nozzle.
    is_primitive: bool = False  # A simple geometric shape instead of a realistic torch.
    is_unbounded: bool = True  # The last part extends out of any image.


def sample_torch_shape(rng: Generator) -> TorchShape:
    """Return a random geometric primitive, MIG torch, TIG torch or laser head."""
    samplers = (_sample_primitive, _sample_mig_torch, _sample_tig_torch, _sample_laser_head)
    return samplers[rng.choice(len(samplers), p=(0.27, 0.49, 0.13, 0.11))](rng)


def _sample_item[T](rng: Generator, items: tuple[T, ...]) -> T:
    return items[rng.integers(len(items))]


def _make_cylinder(material: str, length: float, radius: float) -> TorchPart:
    return _make_cone(material, length, radius, radius)


def _make_cone(material: str, length: float, front_radius: float, back_radius: float) -> TorchPart:
    return TorchPart(material, length, np.array([front_radius, back_radius]))


def _sample_primitive(rng: Generator) -> TorchShape:
    material = _sample_item(rng, (*_METALS, "steel", "black", "paint"))
    tip_parts = [_sample_wire(rng)] if sample_bernoulli(rng, 0.3) else []
    dome_radii = 0.5 * np.sqrt(1 - (1 - _AXIAL_POSITIONS) ** 2)
    match rng.integers(7):
        case 0:
            radii = np.concatenate([dome_radii, dome_radii[::-1]])
            ellipsoid = TorchPart(material, rng.uniform(1.1, 3.5), radii)
            return TorchShape([], [ellipsoid], is_primitive=True, is_unbounded=False)
        case 1:  # A capsule.
            front = TorchPart(material, rng.uniform(0.3, 0.7), dome_radii)
        case 2:
            front = _make_cylinder(material, rng.uniform(1, 2.5), 0.5)
        case 3:  # A pointed cone.
            front = _make_cone(material, rng.uniform(0.6, 3), rng.uniform(0, 0.12), 0.5)
        case _:  # A truncated cone.
            length = sample_log_uniform(rng, 0.5, 4)
            front = _make_cone(material, length, rng.uniform(0.15, 0.42), 0.5)
    if sample_bernoulli(rng, 0.3):
        back = _make_cylinder(_sample_item(rng, (*_METALS, "black")), 3, rng.uniform(0.35, 0.68))
        middle = _make_cylinder(material, rng.uniform(0.1, 1), 0.5)
        return TorchShape(tip_parts, [front, middle, back], is_primitive=True)
    length = rng.uniform(0.6, 3)
    back = _make_cone(material, length, 0.5, 0.5 if sample_bernoulli(rng, 0.7) else 0.7)
    is_unbounded = sample_bernoulli(rng, 0.8)
    return TorchShape(tip_parts, [front, back], is_primitive=True, is_unbounded=is_unbounded)


def _sample_mig_torch(rng: Generator) -> TorchShape:
    tip_parts = [_sample_wire(rng)] if sample_bernoulli(rng, 0.65) else []
    if sample_bernoulli(rng, 0.4):
        contact_tip = _make_cone("copper", rng.uniform(0.08, 0.45), rng.uniform(0.06, 0.13), 0.15)
        tip_parts.append(contact_tip)
    body_parts = [_sample_nozzle(rng, _sample_item(rng, _METALS), rng.uniform(1.1, 3.2))]
    body_parts += [_sample_collar(rng, 0.52) for _ in range(rng.integers(4))]
    if sample_bernoulli(rng, 0.65):
        material = _sample_item(rng, (*_METALS, "black", "black"))
        neck = _make_cylinder(material, rng.uniform(0.8, 3), rng.uniform(0.27, 0.48))
        body_parts.append(neck)
        body_parts += [_sample_collar(rng, 0.5) for _ in range(rng.integers(2))]
    body_parts += _sample_handle(rng)
    return TorchShape(tip_parts, body_parts, is_unbounded=sample_bernoulli(rng, 0.93))


def _sample_tig_torch(rng: Generator) -> TorchShape:
    tungsten_radii = np.minimum(_AXIAL_POSITIONS * 3, 1) * rng.uniform(0.035, 0.08)
    tungsten = TorchPart("steel", rng.uniform(0.2, 0.9), tungsten_radii)
    cup = _sample_nozzle(rng, _sample_item(rng, ("pink", "pink", "white")), rng.uniform(0.9, 2.6))
    gasket = _make_cylinder("white", rng.uniform(0.1, 0.45), rng.uniform(0.5, 0.58))
    head_material = _sample_item(rng, _PLASTICS)
    head = _make_cylinder(head_material, rng.uniform(0.8, 1.8), rng.uniform(0.45, 0.62))
    body_parts = [cup, gasket, head, *_sample_handle(rng)]
    return TorchShape([tungsten], body_parts, is_unbounded=sample_bernoulli(rng, 0.85))


def _sample_laser_head(rng: Generator) -> TorchShape:
    radius = rng.uniform(0.2, 0.4)
    material = _sample_item(rng, _METALS)
    body_parts = [_make_cone(material, rng.uniform(0.3, 1.1), rng.uniform(0.04, 0.15), radius)]
    for _ in range(rng.integers(2, 5)):
        body_parts.append(_sample_collar(rng, radius))
        next_radius = min(0.65, radius + rng.uniform(0, 0.2))
        material = _sample_item(rng, _METALS + _PLASTICS)
        body_parts.append(_make_cone(material, rng.uniform(0.2, 0.9), radius, next_radius))
        radius = next_radius
    return TorchShape([], body_parts + _sample_handle(rng))


def _sample_wire(rng: Generator) -> TorchPart:
    material = _sample_item(rng, ("copper", "nickel", "steel", "black"))
    return _make_cylinder(material, rng.uniform(0.15, 0.9), rng.uniform(0.02, 0.055))


def _sample_nozzle(rng: Generator, material: str, length: float) -> TorchPart:
    front_radius = 0.5 if sample_bernoulli(rng, 0.2) else rng.uniform(0.24, 0.45)
    if sample_bernoulli(rng, 0.3):  # A bottle shape, from a smoothstep.
        ramp = np.clip((_AXIAL_POSITIONS - rng.uniform(0.1, 0.35)) / rng.uniform(0.1, 0.35), 0, 1)
        profile = ramp * ramp * (3 - 2 * ramp)
    else:
        profile = np.minimum(_AXIAL_POSITIONS / rng.uniform(0.2, 1), 1) ** rng.uniform(0.6, 1)
    return TorchPart(material, length, front_radius + (0.5 - front_radius) * profile)


def _sample_collar(rng: Generator, radius: float) -> TorchPart:
    """Return an insulator ring or a nut of about `radius`."""
    radii = np.array([0.93, 1, 1, 1, 1, 1, 0.93]) * radius * rng.uniform(0.88, 1.2)
    pattern = _sample_item(rng, _COLLAR_PATTERNS)
    material = _sample_item(rng, _METALS + _PLASTICS)
    return TorchPart(material, sample_log_uniform(rng, 0.1, 0.7), radii, pattern)


def _sample_handle(rng: Generator) -> list[TorchPart]:
    material, radius = _sample_item(rng, _PLASTICS), rng.uniform(0.45, 0.8)
    pattern = _sample_item(rng, _HANDLE_PATTERNS)
    shoulder = _make_cone(material, rng.uniform(0.1, 0.8), radius * rng.uniform(0.7, 1), radius)
    grip = TorchPart(material, rng.uniform(1, 3), np.full(2, radius), pattern)
    return [shoulder, grip, _sample_collar(rng, radius), _make_cylinder(material, 4, radius)]
