"""Reuse of training frames by data echoing."""

from collections import Counter

import torch

from weldsight.training.data_echoing import DataEchoer


def test_each_frame_is_echoed_in_all_flips_with_its_target():
    echoer = DataEchoer(echo_factor=8, batch_size=8)
    corner = torch.tensor([[[1.0, 0.0], [0.0, 0.0]]])
    position_counts = Counter()  # of the nonzero pixel, in the echoes of frame 100
    for frame_id in range(1, 300):
        images, targets = echoer(corner[None] / 2, corner * frame_id)
        assert torch.equal(images[:, 0] > 0, targets > 0)
        position_counts.update(int(target.argmax()) for target in targets if target.max() == 100)
    assert position_counts == dict.fromkeys(range(4), 2)


def test_echo_factor_one_leaves_batch_unchanged():
    images, targets = torch.rand(3, 1, 4, 4), torch.rand(3, 4, 4)
    actual_images, actual_targets = DataEchoer(echo_factor=1, batch_size=3)(images, targets)
    assert torch.equal(actual_images, images)
    assert torch.equal(actual_targets, targets)
