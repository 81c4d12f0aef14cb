import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weldsight.geometry.pose_conventions import POSE_CONVENTIONS
from weldsight.geometry.transforms import rotvec_to_transform

# Rz(30) Ry(20) Rx(10) as a matrix, and in each convention.
EXPECTED_ROTATION = [
    (0.81380, -0.44097, 0.37852),
    (0.46985, 0.88256, 0.01803),
    (-0.34202, 0.16318, 0.92542),
]
ENCODED_ROTATIONS = {
    "abb": (0.951549, 0.038135, 0.189308, 0.239298),
    "kuka": (30, 20, 10),
    "fanuc": (10, 20, 30),
    "yaskawa": (10, 20, 30),
    "ur": (0.077525, 0.384852, 0.486479),
}
vectors = st.tuples(*[st.floats(-1.8, 1.8)] * 3).map(np.array)
transforms = st.builds(rotvec_to_transform, vectors, vectors.map(lambda vector: 500 * vector))


@pytest.mark.parametrize("name", POSE_CONVENTIONS)
def test_convention_decodes_reference_rotation(name):
    rows = np.array([(1, 2, 3, *ENCODED_ROTATIONS[name])], float)
    (transform,) = POSE_CONVENTIONS[name].to_transforms(rows)
    assert transform[:3, :3] == pytest.approx(np.array(EXPECTED_ROTATION), abs=2e-5)
    assert transform[:, 3].tolist() == [1, 2, 3, 1]


@given(transforms, st.sampled_from(list(POSE_CONVENTIONS.values())))
def test_transform_round_trips_through_rows(expected, convention):
    (actual,) = convention.to_transforms(convention.to_rows(expected[None]))
    assert actual == pytest.approx(expected, abs=1e-6)
