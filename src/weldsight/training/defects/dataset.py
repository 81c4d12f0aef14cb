"""An infinite dataset of augmented training crops from real and simulated images."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator
from torch.utils.data import IterableDataset, get_worker_info

from weldsight.annotations import AnnotatedImage, Annotation
from weldsight.array_types import Size
from weldsight.defects.preprocessing import denoise_image
from weldsight.defects.scales import SIZE_DIVISOR_PX, select_scales
from weldsight.io.datasets.detection.sample import DetectionSample
from weldsight.runtime.model_card import DetectorConfig
from weldsight.simulation.defects.copy_paste import DefectCutout
from weldsight.simulation.defects.defect_placement import add_defects
from weldsight.simulation.defects.lighting import paint_glare, paint_sparks, randomize_lighting
from weldsight.simulation.defects.scenes import DEFECT_CLASSES, simulate_weld
from weldsight.simulation.defects.welding_torch.occlusion import occlude_box, paint_random_torch
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform
from weldsight.simulation.stereo.detector_samples import render_detector_sample
from weldsight.training.defects.augmentation import sample_crop
from weldsight.training.defects.batch import DetectionBatch, collate_crops

_IMAGE_CACHE_BYTES = 2 << 30
# Of the simulated crops. The others are real images with added defects. Empirical.
_FULL_SCENE_PROBABILITY = 0.35
_RENDERED_SCENE_PROBABILITY = 0.6  # Of the full scenes: rendered in 3D, as by a stereo camera.
_CROPS_PER_SCENE = 12  # Simulating a scene takes as long as training on several crops.
_SCENE_POOL_SIZE = 64
_MIN_CROP_SIDE_PX = 128
_MAX_CLUSTERED_DEFECT_PX = 40  # Defects up to this size are pasted in groups. Empirical.
# An image with n defects of a class has the sampling weight n ** this for it. Empirical.
_DEFECT_COUNT_EXPONENT = 0.4


@dataclass(frozen=True)
class SamplingConfig:
    """The size and composition of the training batches."""

    crop_px: int  # maximum side of a crop
    batch_size: int
    simulated_fraction: float  # of crops with simulated or pasted defects
    torch_fraction: float  # of crops with a simulated torch


class DefectCropDataset(IterableDataset[DetectionBatch]):
    """Infinite stream of batches: real crops, real crops with added defects, and simulated ones."""

    def __init__(
        self,
        samples: Sequence[DetectionSample],
        classes: Sequence[str],
        detector_config: DetectorConfig,
        sampling: SamplingConfig,
        seed: int,
    ) -> None:
        self._samples = samples
        self._classes = classes
        self._detector_config = detector_config
        self._sampling = sampling
        self._seed = seed
        self._crop_size_px = _compute_crop_size(samples, detector_config.side_px, sampling.crop_px)
        # Each index is repeated in proportion to its sampling weight.
        self._indices_by_class: dict[str, list[int]] = defaultdict(list)
        for index, sample in enumerate(samples):
            counts = Counter(annotation.label for annotation in sample.annotations)
            for label, count in counts.items():
                self._indices_by_class[label] += [index] * round(count**_DEFECT_COUNT_EXPONENT)
        self._simulator_classes = [label for label in DEFECT_CLASSES if label in classes]

    def __iter__(self) -> Iterator[DetectionBatch]:
        crops = self._generate_crops()
        batch_size = self._sampling.batch_size
        while True:
            yield collate_crops([next(crops) for _ in range(batch_size)], self._classes)

    def _generate_crops(self) -> Iterator[AnnotatedImage]:
        worker = get_worker_info()
        rng = np.random.default_rng([self._seed, worker.id if worker else 0])
        max_image_bytes = 4 * max(math.prod(sample.size_px) for sample in self._samples)
        self._read_image = lru_cache(_IMAGE_CACHE_BYTES // max_image_bytes)(
            lambda index: self._samples[index].read()
        )
        scenes = self._generate_scenes(rng)
        while True:
            is_simulated = sample_bernoulli(rng, self._sampling.simulated_fraction)
            if (
                is_simulated
                and self._simulator_classes
                and sample_bernoulli(rng, _FULL_SCENE_PROBABILITY)
            ):
                crop = self._sample_crop(rng, next(scenes), None)
            else:
                image, label = self._sample_image(rng, class_balanced=sample_bernoulli(rng, 0.5))
                crop = self._sample_crop(rng, image, label)
                if is_simulated:
                    use_cutouts = sample_bernoulli(rng, 0.4)
                    cutouts, scale = self._sample_cutouts(rng) if use_cutouts else ([], 1.0)
                    add_defects(rng, crop, self._simulator_classes, cutouts, scale)
            self._augment_appearance(rng, crop)
            yield crop

    def _sample_image(
        self, rng: Generator, class_balanced: bool
    ) -> tuple[AnnotatedImage, str | None]:
        """Return a random real image, and the class that it was sampled for.

        `class_balanced` samples a class uniformly first. Otherwise the class is None.
        """
        if not class_balanced or not self._indices_by_class:
            return self._read_image(int(rng.integers(len(self._samples)))), None
        label = str(rng.choice(list(self._indices_by_class)))
        return self._read_image(int(rng.choice(self._indices_by_class[label]))), label

    def _sample_scale(self, rng: Generator, image: AnnotatedImage) -> float:
        """Return one of the scales at which inference processes `image`."""
        height, width = image.pixels.shape[:2]
        return float(rng.choice(select_scales((width, height), self._detector_config.side_px)))

    def _sample_crop(
        self, rng: Generator, image: AnnotatedImage, label: str | None
    ) -> AnnotatedImage:
        """Crop around a defect of class `label`. With None, crop around any defect, or anywhere."""
        annotations = _filter_annotations(image, label)
        target = None
        if annotations and (label or sample_bernoulli(rng, 0.7)):
            target = annotations[rng.integers(len(annotations))]
        scale = self._sample_scale(rng, image) * sample_log_uniform(rng, 0.65, 1.4)
        return sample_crop(rng, image, scale, self._crop_size_px, target)

    def _sample_cutouts(self, rng: Generator) -> tuple[list[DefectCutout], float]:
        """Return outlined defects of one real image for copy-paste, and the scale to paste at."""
        image, label = self._sample_image(rng, class_balanced=True)
        annotations = _filter_annotations(image, label)
        cutouts = []
        for index in rng.permutation(len(annotations))[: rng.integers(1, 7)]:
            annotation = annotations[index]
            if annotation.outline_px is None:
                continue
            cutouts.append(DefectCutout.from_image(image, annotation.label, annotation.outline_px))
            if (annotation.box_px[2:] - annotation.box_px[:2]).max() > _MAX_CLUSTERED_DEFECT_PX:
                break
        return cutouts, self._sample_scale(rng, image)

    def _generate_scenes(self, rng: Generator) -> Iterator[AnnotatedImage]:
        """Yield simulated scenes from a pool, which gains one new scene per `_CROPS_PER_SCENE`."""
        side_px = max(self._detector_config.side_px, 256)
        pool: list[AnnotatedImage] = []
        while True:
            # Classes without real labels are simulated more often.
            labels = [
                label
                for label in self._simulator_classes
                if sample_bernoulli(rng, 0.25 if label in self._indices_by_class else 0.55)
            ]
            if sample_bernoulli(rng, _RENDERED_SCENE_PROBABILITY):
                scene = render_detector_sample(rng, labels)
            else:
                scene = simulate_weld(rng, (side_px, side_px), defects=labels)
            pool = [scene, *pool[: _SCENE_POOL_SIZE - 1]]
            yield from (pool[index] for index in rng.integers(len(pool), size=_CROPS_PER_SCENE))

    def _augment_appearance(self, rng: Generator, crop: AnnotatedImage) -> None:
        """Randomly add a torch, sparks, glare, lighting changes and blur to `crop`, in place."""
        if sample_bernoulli(rng, self._sampling.torch_fraction):
            if crop.marks and sample_bernoulli(rng, 0.8):
                target = crop.marks[rng.integers(len(crop.marks))]
                occlude_box(rng, crop, target.box_px, rng.uniform(0.2, 0.8))
            else:
                paint_random_torch(rng, crop)
        for paint_effect in (paint_sparks, paint_glare):
            if sample_bernoulli(rng, self._sampling.torch_fraction / 6):
                paint_effect(rng, crop)
        randomize_lighting(rng, crop)
        if sample_bernoulli(rng, 0.15):
            crop.pixels = cv2.GaussianBlur(crop.pixels, (5, 5), rng.uniform(0.4, 1.1))
        if self._detector_config.denoise:
            crop.pixels = denoise_image(crop.pixels)


def _compute_crop_size(samples: Sequence[DetectionSample], side_px: int, max_crop_px: int) -> Size:
    """Return the crop (width, height), limited to the 90th percentile of the scaled image sizes.

    A square crop of a long, narrow image would be mostly padding.
    """
    scaled_sizes_px = [
        np.multiply(sample.size_px, select_scales(sample.size_px, side_px)[-1])
        for sample in samples
    ]
    multiples = (np.percentile(scaled_sizes_px, 90, axis=0) / SIZE_DIVISOR_PX).round()
    size_px = (SIZE_DIVISOR_PX * multiples).clip(_MIN_CROP_SIDE_PX, None).clip(None, max_crop_px)
    return int(size_px[0]), int(size_px[1])


def _filter_annotations(image: AnnotatedImage, label: str | None) -> list[Annotation]:
    """Return the annotations of class `label`, or all of them if it is None."""
    return [annotation for annotation in image.marks if label in (None, annotation.label)]
