import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weldsight.geometry.transforms import (
    compute_nearest_rotation,
    compute_rotation_angle_deg,
    is_rigid,
    rotvec_to_transform,
    transform_points,
)

vectors = st.tuples(*[st.floats(-1.8, 1.8)] * 3).map(np.array)
transforms = st.builds(rotvec_to_transform, vectors, vectors.map(lambda vector: 500 * vector))


@given(transforms, transforms, vectors)
def test_matrix_product_composes_transforms(a_from_b, b_from_c, point_mm):
    assert is_rigid(a_from_b @ b_from_c)
    expected_mm = transform_points(a_from_b, transform_points(b_from_c, point_mm))
    assert transform_points(a_from_b @ b_from_c, point_mm) == pytest.approx(expected_mm, abs=1e-9)


@given(vectors)
def test_rotation_angle_equals_rotation_vector_norm(rotation_rad):
    angle_deg = compute_rotation_angle_deg(rotvec_to_transform(rotation_rad, np.zeros(3))[:3, :3])
    assert angle_deg == pytest.approx(np.degrees(np.linalg.norm(rotation_rad)), abs=1e-4)


@pytest.mark.parametrize("scales", [(1.2, 0.9, 1.1), (3, 2, -0.1)], ids=["scaled", "reflected"])
def test_nearest_rotation_removes_scaling_and_reflection(scales):
    expected = rotvec_to_transform(np.array([0.3, -0.5, 0.8]), np.zeros(3))[:3, :3]
    assert compute_nearest_rotation(expected @ np.diag(scales)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "diagonal",
    [(1, 1, -1, 1), (1.01, 1, 1, 1), (1, 1, 1, 0), (np.nan, 1, 1, 1)],
    ids=["reflected", "scaled", "zero last row", "nan"],
)
def test_is_rigid_rejects_other_matrices(diagonal):
    assert not is_rigid(np.diag(diagonal))
