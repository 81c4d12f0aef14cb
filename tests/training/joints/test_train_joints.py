"""Samples, augmentation and training of the joint network."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from weldsight.networks.joints import JointNetwork
from weldsight.runtime.openvino_backend import OpenVinoGrayNetwork
from weldsight.seam.profile.extraction import Profile
from weldsight.training.joints.optimization import augment_batch
from weldsight.training.joints.samples import LABEL_ROW
from weldsight.training.joints.train import JointTrainingConfig, train_joint_model


def test_mirrored_features_match_those_of_mirrored_profile():
    x_mm = np.linspace(-20, 20, 500)
    points_mm = np.c_[x_mm, np.abs(x_mm - 5) + 3 * np.sin(x_mm / 4)]
    original, mirrored = (Profile.from_points(points_mm * (sign, 1)).features for sign in (1, -1))
    torch.manual_seed(0)
    augmented = augment_batch(torch.from_numpy(original).expand(16, -1, -1)).numpy()
    is_mirrored = np.abs(augmented - original).mean((1, 2)) > 1e-6
    assert 0 < is_mirrored.sum() < 16
    assert np.abs(augmented[is_mirrored] - mirrored).mean() < 0.02


def test_training_lowers_loss_and_writes_matching_graph(tmp_path):
    config = JointTrainingConfig(drawn_profiles=24, rendered_frames=3, steps=25, batch_size=8)
    losses = train_joint_model(config, tmp_path)
    assert len(losses) == 25
    assert np.mean(losses[-5:]) < 0.95 * np.mean(losses[:2])
    assert json.loads((tmp_path / "model.json").read_text())["training"]["steps"] == 25

    network, graph = JointNetwork(), OpenVinoGrayNetwork(tmp_path / "model.onnx", "f32")
    network.load_state_dict(load_file(tmp_path / "weights.safetensors"))
    graph.input[:] = np.random.default_rng(0).normal(0, 0.4, (LABEL_ROW, 256))
    with torch.no_grad():
        expected = network.eval()(torch.from_numpy(graph.input.copy())[None, None])[0]
    assert graph.run() == pytest.approx(expected.numpy(), abs=1e-4)
