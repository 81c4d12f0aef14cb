"""PyTorch datasets of stripe frames, and their augmentation."""

import itertools
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset, default_collate, get_worker_info

from weldsight.array_types import Floats, Image
from weldsight.runtime.model_card import StripeNetworkConfig
from weldsight.simulation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_sign,
    sample_white_noise,
)
from weldsight.stripe.normalization import normalize_intensity
from weldsight.stripe.segmenter import BAND_INPUT_SIZE_PX
from weldsight.training.stripe.band_stream import SyntheticBandStream
from weldsight.training.stripe.samples import StripeSample
from weldsight.training.stripe.synthetic_stream import SyntheticStripeStream

_SPATTER_PROBABILITY = 0.3  # For labeled frames, which may all have the arc off. Empirical.
_BAND_MASK_WIDTH_PX = 3.0  # The minimum, as in a whole frame of 256 rows.


class StripeTrainingDataset(IterableDataset[tuple[Tensor, Tensor]]):
    """Infinite stream of augmented `samples`, interleaved with simulated frames.

    The simulated frames preserve robustness to spatter. Without `samples`, all frames are
    simulated. With `label_simulated=False`, their targets are filled with -1.
    """

    def __init__(
        self,
        samples: list[StripeSample],
        simulated_fraction: float,
        config: StripeNetworkConfig,
        seed: int,
        label_simulated: bool = True,
    ) -> None:
        self._samples = samples
        self._simulated_fraction = simulated_fraction if samples else 1.0
        self.config = config
        self.seed = seed
        self._label_simulated = label_simulated

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield (1, H, W) images and (H, W) targets, in float16 to cut IPC and buffer sizes."""
        worker = get_worker_info()
        if worker:
            cv2.setNumThreads(0)  # The other cores are used by the other workers.
        rng = np.random.default_rng([self.seed, worker.id if worker else 0])
        stream = SyntheticStripeStream(rng, self.config.size_px)
        for index in itertools.count():
            # Deterministic interleaving puts both kinds of frame in even a small batch.
            if int((index + 1) * self._simulated_fraction) > int(index * self._simulated_fraction):
                scene = stream.sample_scene()
                frame = scene.frame
                if self._label_simulated:
                    target = scene.compute_coverage()
                else:
                    target = np.full(frame.shape, -1.0)
            else:
                frame, target = _sample_spliced_frame(rng, self._samples)
                if sample_bernoulli(rng, _SPATTER_PROBABILITY):
                    spatter = stream.sample_spatter() * (rng.uniform(0.3, 1) / 255)
                    frame = np.minimum(frame + spatter, 1)
            yield _convert_to_tensors(frame, target, self.config)


class StripeBatchDataset(IterableDataset[list[Tensor]]):
    """Infinite stream of batches of `frames`, each a list of images and targets.

    With `has_bands`, every second list also has the images and targets of simulated search bands.
    """

    def __init__(self, frames: StripeTrainingDataset, batch_size: int, has_bands: bool) -> None:
        self._frames = frames
        self._batch_size = batch_size
        self._has_bands = has_bands

    def __iter__(self) -> Iterator[list[Tensor]]:
        worker = get_worker_info()
        worker_id = worker.id if worker else 0
        band_stream = SyntheticBandStream(np.random.default_rng([self._frames.seed, worker_id, 1]))
        batches = itertools.batched(self._frames, self._batch_size, strict=False)
        # The offset keeps the workers from all yielding their bands in consecutive steps.
        for index, items in enumerate(batches, worker_id):
            batch = default_collate(list(items))
            if self._has_bands and index % 2:
                batch += self._sample_bands(band_stream, is_short=index % 4 == 1)
            yield batch

    def _sample_bands(self, stream: SyntheticBandStream, is_short: bool) -> list[Tensor]:
        width, height = BAND_INPUT_SIZE_PX
        size_px = (width // 2 if is_short else width, height)
        items = []
        for _ in range(self._batch_size):
            scene = stream.sample_scene(size_px, is_short)
            target = scene.compute_coverage(_BAND_MASK_WIDTH_PX)
            items.append(_convert_to_tensors(scene.frame, target, self._frames.config))
        return list(default_collate(items))


class StripeValidationDataset(Dataset[tuple[Floats, Floats]]):
    """The (1, H, W) normalized images and (H, W) targets of `samples`, without augmentation."""

    def __init__(self, samples: list[StripeSample], config: StripeNetworkConfig) -> None:
        self._samples = samples
        self._config = config

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> tuple[Floats, Floats]:
        frame, coverage = self._samples[index]
        return normalize_intensity(frame, self._config.scaling)[None], coverage / np.float32(255)


def _convert_to_tensors(
    frame: Image, target: Floats, config: StripeNetworkConfig
) -> tuple[Tensor, Tensor]:
    image = normalize_intensity(frame, config.scaling)[None]
    return torch.from_numpy(image).half(), torch.from_numpy(target).half()


def _sample_spliced_frame(rng: Generator, samples: list[StripeSample]) -> tuple[Floats, Floats]:
    """Return an augmented frame and target. Half splice two samples, to prevent memorization."""
    frame, target = _augment_sample(rng, samples[rng.integers(len(samples))])
    if sample_bernoulli(rng, 0.5):
        right_part = np.s_[:, int(rng.uniform(0.25, 0.75) * frame.shape[1]) :]
        other_frame, other_target = _augment_sample(rng, samples[rng.integers(len(samples))])
        frame[right_part] = other_frame[right_part]
        target[right_part] = other_target[right_part]
    return frame, target


def _augment_sample(rng: Generator, sample: StripeSample) -> tuple[Floats, Floats]:
    """Apply a random horizontal flip, scale, shift, vertical warp, gamma and noise.

    There is no vertical flip: on one rig, a reflection is always on the same side of the stripe.
    """
    height, width = sample.frame.shape
    columns, rows = (
        (np.arange(size) - size / 2) * sign / rng.uniform(0.9, 1.2) + size / 2
        for size, sign in ((width, sample_sign(rng)), (height, 1))
    )
    knots_px = np.r_[0, np.sort(rng.uniform(0, width, 3)), width]
    slopes = np.interp(np.arange(width), knots_px, rng.normal(0, 0.15, len(knots_px)))
    warp_px = np.cumsum(slopes)
    warp_px += rng.uniform(-0.15, 0.15) * height - warp_px.mean()
    map_x = np.tile((columns + rng.uniform(-20, 20)).astype(np.float32), (height, 1))
    map_y = np.asarray(rows[:, None] + warp_px, np.float32)
    background = float(np.median(sample.frame[::8, ::8]))
    frame = cv2.remap(sample.frame, map_x, map_y, cv2.INTER_LINEAR, borderValue=background)
    target = cv2.remap(sample.coverage, map_x, map_y, cv2.INTER_LINEAR) / np.float32(255)
    frame = (frame / np.float32(255)) ** np.float32(sample_log_uniform(rng, 0.8, 1.25))
    return frame + sample_white_noise(rng, (width, height)) * rng.uniform(0, 0.004), target
