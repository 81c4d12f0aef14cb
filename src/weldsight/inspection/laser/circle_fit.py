"""Algebraic circle fit that stays well conditioned down to zero curvature, a straight line."""

import math
from typing import NamedTuple

import numpy as np

from weldsight.array_types import ComplexPoints, Floats
from weldsight.jit import jit_compile

MAX_CURVATURE_PER_MM = 1 / 20  # Bounds a fitted curvature to a radius of 20 mm. Empirical.


class CircleFit(NamedTuple):
    """The curve `v = a + b * u + c * (u**2 + v**2)`, with a curvature of about `2 * c`.

    `u + 1j * v` is a point relative to `origin`, with u along the unit vector `direction`.
    """

    origin: complex
    direction: complex
    a: float
    b: float
    c: float

    def compute_heights(self, points: ComplexPoints) -> Floats:
        """Return the signed perpendicular distances of (N,) points above the curve."""
        return compute_circle_distances(points, *self)

    def project_point(self, point: complex) -> tuple[complex, complex]:
        """Return the nearest point on the curve, and the unit normal there."""
        local = (point - self.origin) / self.direction
        normal = (1j - self.b - 2 * self.c * local) * self.direction
        normal /= abs(normal)
        return point - normal * self.compute_heights(np.array([point])).item(), normal


@jit_compile
def compute_circle_distances(
    points: ComplexPoints, origin: complex, direction: complex, a: float, b: float, c: float
) -> Floats:
    """Return the signed distances of `points` above the curve with these `CircleFit` fields."""
    distances = np.empty(len(points))
    scale = 1 / math.sqrt(1 + b * b - 4 * a * c)
    for index in range(len(points)):
        local = (points[index] - origin) * direction.conjugate()
        u, v = local.real, local.imag
        residual = (v - a - b * u - c * (u * u + v * v)) * scale
        distances[index] = 2 * residual / (1 + math.sqrt(abs(1 - 4 * c * scale * residual)))
    return distances


@jit_compile
def fit_circle(
    points: ComplexPoints, curvature: float
) -> tuple[complex, complex, float, float, float]:
    """Return the `CircleFit` fields of a least-squares fit. A `curvature` of NaN is fitted too."""
    count, origin = len(points), 0j
    for point in points:
        origin += point
    origin *= 1 / count
    direction = (points[-1] - points[0] + 1e-9) / abs(points[-1] - points[0] + 1e-9)
    # Sums of products of u, v and q = u**2 + v**2.
    uu = uv = uq = qq = qv = mean_q = 1e-12
    for point in points:
        local = (point - origin) * direction.conjugate()
        u, v = local.real, local.imag
        q = u * u + v * v
        uu, uv, uq, qq, qv = uu + u * u, uv + u * v, uq + u * q, qq + q * q, qv + q * v
        mean_q += q
    mean_q /= count
    c = curvature / 2
    if math.isnan(c):
        c = (qv - uq * uv / uu) / (qq - count * mean_q * mean_q - uq * uq / uu + 1e-9)
        c = min(max(c, -MAX_CURVATURE_PER_MM / 2), MAX_CURVATURE_PER_MM / 2)
    return origin, direction, -c * mean_q, (uv - c * uq) / uu, c
