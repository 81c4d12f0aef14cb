"""Feature inpainting by the occlusion gate."""

import torch

from weldsight.networks.defects.occlusion_gate import OcclusionGate


def test_gate_is_identity_without_occlusion():
    gate, features = OcclusionGate(8).eval(), torch.rand(1, 8, 12, 12)
    assert torch.equal(gate(features, torch.zeros(1, 1, 12, 12)), features)


def test_gate_output_does_not_depend_on_occluded_features():
    gate, features = OcclusionGate(8).eval(), torch.rand(1, 8, 12, 12)
    occlusion = torch.zeros(1, 1, 12, 12)
    occlusion[..., 3:9, 3:9] = 1
    assert torch.equal(gate(features + 5 * occlusion, occlusion), gate(features, occlusion))
