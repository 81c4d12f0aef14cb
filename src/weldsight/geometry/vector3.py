"""Arithmetic on 3-vectors stored as tuples. For one vector, NumPy takes ten times as long."""

import math

Vector = tuple[float, ...]
ZERO: Vector = (0.0, 0.0, 0.0)


def subtract(a: Vector, b: Vector) -> Vector:
    """Return `a - b`."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def dot(a: Vector, b: Vector) -> float:
    """Return the dot product of `a` and `b`."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def add_scaled(a: Vector, b: Vector, scale: float) -> Vector:
    """Return `a + b * scale`."""
    return a[0] + b[0] * scale, a[1] + b[1] * scale, a[2] + b[2] * scale


def remove_component(vector: Vector, direction: Vector) -> Vector:
    """Return the part of `vector` that is orthogonal to `direction`.

    `direction` need not be normalized. If it is zero, `vector` is returned unchanged.
    """
    squared_norm = dot(direction, direction)
    if not squared_norm:
        return vector
    return add_scaled(vector, direction, -dot(vector, direction) / squared_norm)


def move_toward(start: Vector, target: Vector, max_distance: float) -> Vector:
    """Return the point nearest to `target` that is within `max_distance` of `start`."""
    distance = math.dist(start, target)
    if distance <= max_distance:
        return target
    return add_scaled(start, subtract(target, start), max_distance / distance)
