"""Simulated search bands for training."""

from itertools import islice

import numpy as np

from weldsight.training.stripe.datasets import StripeBatchDataset, StripeTrainingDataset
from weldsight.training.stripe.recipes import RECIPES


def test_every_second_batch_has_bands_whose_targets_cover_the_stripe():
    frames = StripeTrainingDataset([], 1.0, RECIPES["fast"].network, seed=0)
    batches = list(islice(StripeBatchDataset(frames, batch_size=16, has_bands=True), 4))
    assert [len(batch) for batch in batches] == [2, 4, 2, 4]
    assert [batch[2].shape for batch in batches[1::2]] == [(16, 1, 32, 192), (16, 1, 32, 384)]
    bands = [
        (image[0].float().numpy(), target.numpy() > 0.5)
        for batch in batches[1::2]
        for image, target in zip(*batch[2:], strict=True)
        if target.max() > 0.5
    ]
    assert np.median([np.nonzero(mask)[0].mean() for _, mask in bands]).round() in range(13, 19)
    assert np.median([image[mask].mean() - image[~mask].mean() for image, mask in bands]) > 0.1
