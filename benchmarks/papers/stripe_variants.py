"""The rows of the stripe tables: EUFNet ablations, peers, classical methods and shipped models."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from timm.models.resnet import BasicBlock
from torch import Tensor, nn
from torch.nn import functional

from papers.peers import PeerAdapter, compute_softmax_evidence
from papers.runner import ExperimentConfig, Metrics
from papers.stripe_metrics import (
    CenterlineMethod,
    evaluate_finder,
    evaluate_method,
    evaluate_network,
)
from papers.training import BATCH_SIZE, BatchCache, count_steps, train_module
from weldsight import StripeFinder
from weldsight.networks.layers import EvidenceHead
from weldsight.networks.stripe.eufnet import EUFNet
from weldsight.networks.stripe.ffc import FFC
from weldsight.networks.stripe.simeca import SimECA
from weldsight.networks.stripe.stage_output import StageOneOutput
from weldsight.runtime.model_card import WEIGHTS_FILE, StripeCard, StripeNetworkConfig, open_model
from weldsight.stripe.normalization import normalize_intensity
from weldsight.training.data_echoing import DataEchoer
from weldsight.training.stripe import losses
from weldsight.training.stripe.module import StripeModule
from weldsight.training.stripe.recipes import StripeRecipe
from weldsight.training.stripe.synthetic_stream import SyntheticStripeStream

Ablation = Literal["teacher", "evidence", "stage_two", "ffc", "simeca"]


def _generate_batches(config: ExperimentConfig, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield uint8 frames and coverage masks, before any preset's normalization."""
    size_px = (config.side_px, config.side_px // 2)
    stream = SyntheticStripeStream(np.random.default_rng([seed, 0]), size_px)
    while True:
        scenes = [stream.sample_basic_scene() for _ in range(BATCH_SIZE)]
        coverage = torch.tensor(np.stack([scene.compute_coverage() for scene in scenes]))
        frames = torch.tensor(np.stack([scene.frame for scene in scenes]))
        yield frames, (255 * coverage).round().byte()


FRAME_CACHE = BatchCache(_generate_batches)


class _SoftmaxEUFNet(EUFNet):
    """EUFNet with softmax heads. Its vacuity is 0, so it affects neither Stage II nor its loss."""

    def compute_evidence(self, logits: Tensor) -> Tensor:
        return compute_softmax_evidence(logits)

    def compute_guidance(self, coarse: StageOneOutput) -> Tensor:
        guidance = super().compute_guidance(coarse)
        return guidance * guidance.new_tensor([1, 0])[:, None, None]


class _UpsamplingHead(EvidenceHead):
    """Replacement for Stage II that classifies the Stage I features and upsamples by 8."""

    def forward(self, features: Tensor, detail: Tensor, guidance: Tensor) -> Tensor:
        logits = functional.interpolate(super().forward(features), scale_factor=8, mode="bilinear")
        return logits.permute(0, 2, 3, 1)


class _ExperimentModule(StripeModule):
    """Training module that also supports single-stage peers, with BCE and Dice losses."""

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        if isinstance(self.network, EUFNet):
            return super().training_step(batch)
        images, targets = batch
        opinion = losses.DirichletOpinion(self.network(images))
        bce_loss = losses.compute_bce_loss(opinion, targets, self.recipe.stripe_weight)
        return bce_loss + self.recipe.dice_weight * losses.compute_dice_loss(opinion, targets)


@dataclass(frozen=True)
class TrainedVariant:
    """A network trained from random weights: EUFNet without `ablations`, or a peer."""

    recipe: StripeRecipe
    ablations: tuple[Ablation, ...] = ()
    peer_name: str | None = None
    is_trained = True

    def build_network(self, network_config: StripeNetworkConfig) -> nn.Module:
        """Build the untrained network."""
        if self.peer_name:
            return PeerAdapter(self.peer_name, network_config)
        network_type = _SoftmaxEUFNet if "evidence" in self.ablations else EUFNet
        network = network_type(network_config)
        if "stage_two" in self.ablations:
            network.stage_two = _UpsamplingHead(network.stage_one.head.in_channels)
        for name, module in list(network.named_modules()):
            if "ffc" in self.ablations and isinstance(module, FFC):
                network.set_submodule(name, BasicBlock(64, 64))
            if "simeca" in self.ablations and isinstance(module, SimECA):
                network.set_submodule(name, nn.Identity())
        return network

    def train_network(self, config: ExperimentConfig, seed: int) -> nn.Module:
        """Build the network, and train it on the cached frames."""
        torch.manual_seed(seed)
        recipe = self.recipe
        network_config = recipe.network.model_copy(
            update={"width_px": config.side_px, "height_px": config.side_px // 2}
        )
        if "teacher" in self.ablations:
            recipe = replace(recipe, teacher_weight=0.0)
        if "evidence" in self.ablations:
            recipe = replace(recipe, evidence_penalty=0.0)

        def normalize_batches() -> Iterator[tuple[Tensor, Tensor]]:
            for frames, coverage in FRAME_CACHE.read_batches(config, seed):
                images = np.stack(
                    [normalize_intensity(frame, network_config.scaling) for frame in frames.numpy()]
                )
                yield torch.from_numpy(images)[:, None], coverage / 255

        network = self.build_network(network_config)
        echoer = DataEchoer(echo_factor=1, batch_size=BATCH_SIZE)
        module = _ExperimentModule(network, recipe, count_steps(config), echoer)
        train_module(module, normalize_batches(), config)
        return network

    def compute_metrics(self, config: ExperimentConfig, seed: int) -> Metrics:
        """Train the network, and evaluate its masks and center lines."""
        return evaluate_network(self.train_network(config, seed), config.data_directory)


@dataclass(frozen=True)
class ClassicalVariant:
    """A center line method without a network."""

    method: CenterlineMethod
    is_trained = False

    def compute_metrics(self, config: ExperimentConfig, seed: int) -> Metrics:
        """Evaluate the center lines of the method."""
        return evaluate_method(self.method, config.data_directory)


@dataclass(frozen=True)
class ShippedVariant:
    """A shipped model: its network alone or, with `use_finder`, inside `StripeFinder`."""

    model: str
    use_finder: bool = False
    is_trained = False

    def compute_metrics(self, config: ExperimentConfig, seed: int) -> Metrics:
        """Evaluate the center lines of the model and, without the finder, its masks."""
        if self.use_finder:
            finder = StripeFinder("horizontal", model=self.model, device=config.device)
            return evaluate_finder(finder, config.data_directory)
        model_directory = open_model(self.model, StripeCard)
        network = EUFNet.load(model_directory.card.network, model_directory.path / WEIGHTS_FILE)
        return evaluate_network(network.to(config.device), config.data_directory)
