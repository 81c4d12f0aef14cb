"""Train the stereo matcher on simulated pairs: `python -m weldsight.training.stereo FILE`.

The descriptor filters are trained first, then the confidence network on the resulting matches.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from weldsight.array_types import Floats
from weldsight.simulation.sampling import sample_smooth_field
from weldsight.simulation.stereo.planar_scenes import PlanarStereoPair, simulate_planes
from weldsight.stereo.matching import census, confidence
from weldsight.stereo.matching.matcher import estimate_disparity
from weldsight.stereo.matching.padded_buffer import PaddedLayout
from weldsight.stereo.matching.weights import MatcherWeights

IMAGE_SIZE_PX = (256, 160)
DISPARITY_SPAN_PX = 48
MAX_INLIER_ERROR_PX = 2  # The confidence network predicts whether the error is below this.
_PATCH_SIZE_PX = (32, 16)
_PATCHES_PER_BATCH = 12
_CANDIDATE_COUNT = 24  # Disparities per pixel in descriptor training.
_AGGREGATION_WINDOW_PX = 7
_BORDER_PX = int(np.max(census.FAR_TAPS_PX)) + 1  # Support of the descriptor, including its blur.
_PIXEL_SAMPLING_RATE = 0.08  # Fraction of the matched pixels that train the confidence network.
# Inputs of confidence training, by probability. The last two have no correct match.
_PAIR_VARIANTS = {"intact": 0.8, "masked": 0.12, "unrelated": 0.04, "swapped": 0.04}


def train_matcher(pair_count: int = 240, steps: int = 1000, seed: int = 0) -> MatcherWeights:
    """Train the filters for `steps` steps, and the confidence network for four times as many."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    pairs = [
        simulate_planes(
            rng,
            IMAGE_SIZE_PX,
            DISPARITY_SPAN_PX,
            layer_count=int(rng.integers(2, 16)),
            glare=index % 5 == 0,
        )
        for index in range(pair_count)
    ]
    filters = train_filters(rng, pairs, steps)
    return MatcherWeights(filters, *train_confidence_network(rng, pairs, filters, 4 * steps))


def compute_tap_responses(images: Tensor) -> Tensor:
    """Return the (B, H - 10, W - 10, taps) census tap responses of (B, H, W) `images`.

    This is the differentiable equivalent of the taps in `census.compute_features`.
    """
    blurred = functional.avg_pool2d(images, 3, stride=1, padding=1)
    interior = np.s_[:, _BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX]
    differences = torch.stack(
        [
            source.roll((-y, -x), (1, 2))[interior] - source[interior]
            for source, taps_px in ((images, census.NEAR_TAPS_PX), (blurred, census.FAR_TAPS_PX))
            for x, y in taps_px
        ],
        -1,
    )
    inverse_contrast = (1 / (differences.abs() + census.NOISE_LEVEL)).mean(-1, keepdim=True)
    scale = census.PEAK_RESPONSE_RATIO / inverse_contrast
    return 2 * differences * scale / (differences**2 + scale**2)


def train_filters(
    rng: Generator, pairs: Sequence[PlanarStereoPair], steps: int
) -> NDArray[np.int16]:
    """Learn the (bits, taps) filters whose aggregated bit agreement peaks at the true disparity."""
    gray_pairs = [
        [census.normalize_exposure(image, None)[0] for image in (pair.left, pair.right)]
        for pair in pairs
    ]
    filters = (0.2 * torch.randn(census.DESCRIPTOR_BIT_COUNT, census.TAP_COUNT)).requires_grad_()
    log_inverse_temperature = torch.tensor(-1.0, requires_grad=True)

    def compute_descriptors(images: Tensor) -> Tensor:
        soft_bits = torch.tanh(3 * compute_tap_responses(images) @ functional.normalize(filters).T)
        return soft_bits + (soft_bits.sign() - soft_bits).detach()  # straight-through estimator

    def compute_loss() -> Tensor:
        samples = [
            _sample_patch(rng, pairs[index], *gray_pairs[index])
            for index in rng.integers(len(pairs), size=_PATCHES_PER_BATCH)
        ]
        left, right, true_offsets = (
            torch.tensor(np.array(arrays)).float() for arrays in zip(*samples, strict=True)
        )
        # (B, H, W, W + candidates - 1), then (B, candidates, H, W)
        similarity = compute_descriptors(left) @ compute_descriptors(right).mT
        similarity = similarity.unfold(3, _CANDIDATE_COUNT, 1).diagonal(dim1=2, dim2=3)
        aggregated = functional.avg_pool2d(
            similarity.transpose(1, 2),
            _AGGREGATION_WINDOW_PX,
            stride=1,
            padding=_AGGREGATION_WINDOW_PX // 2,
            count_include_pad=False,
        )
        errors_px = (torch.arange(_CANDIDATE_COUNT)[:, None, None] - true_offsets[:, None]).abs()
        soft_labels = (1.25 - errors_px).clamp(0, 1)
        likelihood = ((aggregated * log_inverse_temperature.exp()).softmax(1) * soft_labels).sum(1)
        return (
            -(likelihood + 0.01).log().mean()
        )  # The offset bounds the loss of unmatchable pixels.

    _minimize_loss(compute_loss, [filters, log_inverse_temperature], steps, learning_rate=0.03)
    # The largest L1 norm at which a filter response cannot overflow 16 bits.
    max_l1_norm = 2**15 // census.MAX_TAP_RESPONSE - census.TAP_COUNT
    return (functional.normalize(filters.detach(), p=1) * max_l1_norm).round().short().numpy()


def _sample_patch(
    rng: Generator, pair: PlanarStereoPair, left: Floats, right: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return a left patch, the right strip to search, and each pixel's true offset in that strip.

    A pixel without a match gets an offset outside the search range.
    """
    width, height = _PATCH_SIZE_PX
    image_width, image_height = IMAGE_SIZE_PX
    y = rng.integers(_BORDER_PX, image_height - height - _BORDER_PX)
    x = rng.integers(
        _BORDER_PX + DISPARITY_SPAN_PX + _CANDIDATE_COUNT,
        image_width - width - _BORDER_PX - _CANDIDATE_COUNT,
    )
    patch = np.s_[y : y + height, x : x + width]
    center_disparity_px = pair.disparity_px[y + height // 2, x + width // 2]
    max_disparity_px = int(np.clip(center_disparity_px, 0, DISPARITY_SPAN_PX)) + rng.integers(
        4, _CANDIDATE_COUNT - 4
    )
    rows = slice(y - _BORDER_PX, y + height + _BORDER_PX)
    right_x = x - max_disparity_px
    true_offsets = max_disparity_px - pair.disparity_px[patch]
    return (
        left[rows, x - _BORDER_PX : x + width + _BORDER_PX],
        right[rows, right_x - _BORDER_PX : right_x + width + _CANDIDATE_COUNT - 1 + _BORDER_PX],
        np.where(pair.covisible[patch], true_offsets, -_CANDIDATE_COUNT),
    )


def train_confidence_network(
    rng: Generator, pairs: Sequence[PlanarStereoPair], filters: NDArray[np.int16], steps: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Train the MLP that predicts whether a match is correct.

    Returns the weights of the hidden layer and of the output layer, each with the bias last.
    """
    examples = [_sample_matches(rng, pairs, index, filters) for index in range(len(pairs))]
    cues, labels = (
        torch.tensor(np.concat(arrays)).float() for arrays in zip(*examples, strict=True)
    )
    cue_std, cue_mean = torch.std_mean(cues, 0)
    cues = (cues - cue_mean) / cue_std
    hidden_layer = torch.nn.Linear(confidence.CUE_COUNT, confidence.HIDDEN_UNIT_COUNT)
    output_layer = torch.nn.Linear(confidence.HIDDEN_UNIT_COUNT, 1)

    def compute_loss() -> Tensor:
        indices = torch.randint(len(cues), (1024,))
        logits = output_layer(hidden_layer(cues[indices]).relu())[:, 0]
        return functional.binary_cross_entropy_with_logits(logits, labels[indices])

    parameters: list[Tensor] = [*hidden_layer.parameters(), *output_layer.parameters()]
    _minimize_loss(compute_loss, parameters, steps, learning_rate=0.01)
    with torch.no_grad():
        # Fold the input standardization into the hidden layer.
        weight = hidden_layer.weight / cue_std
        hidden_weights = torch.column_stack([weight, hidden_layer.bias - weight @ cue_mean])
        output_weights = torch.cat([output_layer.weight[0], output_layer.bias])
        return hidden_weights.numpy(), output_weights.numpy()


def _sample_matches(
    rng: Generator, pairs: Sequence[PlanarStereoPair], index: int, filters: NDArray[np.int16]
) -> tuple[Floats, Floats]:
    """Match a random variant of one pair, and return (N, cues) features and (N,) inlier labels."""
    pair = pairs[index]
    variant = rng.choice(list(_PAIR_VARIANTS), p=list(_PAIR_VARIANTS.values()))
    if variant == "unrelated":
        images = [pair.left, pairs[index - 1].right]
    elif variant == "swapped":
        images = [pair.right, pair.left]
    else:
        images = [pair.left, pair.right]
    is_matchable = pair.covisible & (variant in ("intact", "masked"))
    true_disparity_px = np.where(is_matchable, pair.disparity_px, np.nan)
    masks = [
        sample_smooth_field(rng, IMAGE_SIZE_PX, (9, 6)) > 1 if variant == "masked" else None
        for _ in images
    ]
    layout = PaddedLayout(*IMAGE_SIZE_PX[::-1])
    left, right = (
        census.compute_features(layout, *census.normalize_exposure(image, mask), filters)
        for image, mask in zip(images, masks, strict=True)
    )
    disparity_px, evidence = estimate_disparity(
        layout, left, right, -int(rng.integers(8)), int(rng.integers(40, 90))
    )
    is_sampled = np.isfinite(disparity_px) & (rng.random(disparity_px.shape) < _PIXEL_SAMPLING_RATE)
    cues = layout.unpad_buffer(confidence.compute_cues(layout, evidence))
    is_inlier = abs(disparity_px - true_disparity_px) < MAX_INLIER_ERROR_PX
    return cues[:, is_sampled].T, is_inlier[is_sampled].astype(np.float32)


def _minimize_loss(
    compute_loss: Callable[[], Tensor], parameters: list[Tensor], steps: int, learning_rate: float
) -> None:
    """Run Adam with cosine learning rate decay."""
    optimizer = torch.optim.Adam(parameters, learning_rate)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        torch.autograd.backward(compute_loss())
        optimizer.step()
        scheduler.step()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="output path of the weights")
    output_path = parser.parse_args().file
    torch.set_num_threads(1)  # A fixed summation order makes the output reproducible.
    train_matcher().save(
        output_path, "simulated planes only, by python -m weldsight.training.stereo"
    )
