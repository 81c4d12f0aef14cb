"""Short stripe training runs: fine-tuning, resuming and distributed training."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import lightning
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import build_command, read_csv_rows
from torch.utils.data import DataLoader
from typer.testing import CliRunner

from weldsight import StripeFinder, WeldsightError
from weldsight.cli.train import app
from weldsight.networks.stripe.eufnet import EUFNet
from weldsight.networks.stripe.evidence import compute_stripe_probability
from weldsight.runtime.model_card import GRAPH_FILE, WEIGHTS_FILE, StripeCard, open_model
from weldsight.runtime.openvino_backend import OpenVinoGrayNetwork
from weldsight.simulation.dataset import write_stripe_dataset
from weldsight.stripe.segmenter import StripeSegmenter
from weldsight.training.data_echoing import DataEchoer
from weldsight.training.stripe.datasets import StripeTrainingDataset
from weldsight.training.stripe.evaluate import evaluate_stripe_model
from weldsight.training.stripe.module import StripeModule
from weldsight.training.stripe.recipes import RECIPES
from weldsight.training.stripe.samples import load_split
from weldsight.training.stripe.train import (
    StripeTrainingConfig,
    StripeTrainingResult,
    train_stripe_model,
)

FRAME_COUNT = 14


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset")
    write_stripe_dataset(directory, range(FRAME_COUNT), (640, 480), seed=0)
    return directory


def measure_stripe_iou(dataset_directory, model, device):
    frame_count, metrics = evaluate_stripe_model(str(dataset_directory), model, device, 0)
    assert frame_count == FRAME_COUNT
    return metrics["stripe_iou"]


def assert_graph_matches_weights(model):
    card = open_model(model, StripeCard).card
    deployed = OpenVinoGrayNetwork(model / GRAPH_FILE, "f32")
    deployed.input[:] = np.random.default_rng(0).random(deployed.input.shape)
    with torch.no_grad():
        network = EUFNet.load(card.network, model / WEIGHTS_FILE)
        expected = compute_stripe_probability(network(torch.tensor(deployed.input)[None, None])[0])
    actual = compute_stripe_probability(torch.tensor(deployed.run()))
    assert (actual - expected).abs().max() < 2e-3


def test_fine_tuning_preserves_accuracy_and_reports_comparison(dataset_directory, tmp_path):
    arguments = ["stripe", dataset_directory, "-o", tmp_path, "--steps", 6, "--batch-size", 4]
    result = CliRunner().invoke(app, [*map(str, arguments), "--learning-rate", "1e-5"])
    assert "2 held-out frames: too few to tell" in result.stdout
    assert "8 simulated frames: " in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(StripeTrainingResult.files)
    metadata = json.loads((tmp_path / "model.json").read_text())["training"]
    assert (metadata["labelled_frames"], metadata["held_out_frames"]) == (12, 2)
    assert StripeSegmenter(tmp_path, "cpu").config.upright
    comparison = metadata["against_start"]["simulated"]
    assert comparison["after"] < comparison["before"] + 0.1 < 0.5
    assert read_csv_rows(tmp_path / "history.csv")[-1]["step"] == "6"
    base_iou = measure_stripe_iou(dataset_directory, "fast", "cpu")
    assert measure_stripe_iou(dataset_directory, tmp_path, "cpu") > 0.9 * base_iou > 0.4
    with pytest.raises(WeldsightError, match="already contains a model"):
        train_stripe_model(StripeTrainingConfig(str(dataset_directory), steps=1), tmp_path)


def test_killed_run_resumes_and_reduces_loss(tmp_path):
    command = build_command("train", "stripe", "simulated", "-o", tmp_path, "--from-scratch")
    with subprocess.Popen([*command, "--batch-size", "2", "--steps", "50"]) as process:
        while not (tmp_path / "checkpoint.ckpt").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    config = StripeTrainingConfig("simulated", steps=50, from_scratch=True, batch_size=2)
    with pytest.raises(WeldsightError, match="steps was 50, got 5"):
        train_stripe_model(replace(config, steps=5), tmp_path)
    result = train_stripe_model(config, tmp_path)
    assert 0 < result.resumed_at_step < result.steps == 50
    history = read_csv_rows(tmp_path / "history.csv")
    assert [int(row["step"]) for row in history] == list(range(5, 51, 5))
    assert float(history[-1]["stage_one_loss"]) < 0.8 * float(history[0]["stage_one_loss"])
    assert_graph_matches_weights(tmp_path)


def test_paper_preset_trains_in_two_torchrun_processes(tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launcher += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    launcher += ["--local-addr", "127.0.0.1"]
    command = build_command("train", "stripe", "simulated", "-o", tmp_path, "--model", "paper")
    command += ["--from-scratch", "--steps", "3", "--minutes", "600", "--batch-size", "1", "--json"]
    result = subprocess.run([*launcher, *command[1:]], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["steps"] == 3
    assert json.loads((tmp_path / "model.json").read_text())["training"]["processes"] == 2
    # The weights of the Transformer branch are not stored.
    weights = load_file(tmp_path / "weights.safetensors")
    assert weights.keys() == EUFNet(RECIPES["paper"].network).state_dict().keys()
    StripeFinder(model=tmp_path)
    assert_graph_matches_weights(tmp_path)


@pytest.mark.filterwarnings("ignore")
def test_only_stage_two_changes_after_stage_one_is_frozen():
    recipe = replace(RECIPES["paper"], stage_one_freeze_start=0.5)  # at the second of two steps
    network = EUFNet(recipe.network)
    snapshot = {}

    class SnapshotCallback(lightning.Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 1:
                for name, tensor in network.state_dict().items():
                    snapshot[name] = tensor.clone()

    dataset = StripeTrainingDataset([], 1.0, recipe.network, seed=0)
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_steps=2,
        callbacks=[SnapshotCallback()],
        logger=False,
        enable_checkpointing=False,
    )
    echoer = DataEchoer(echo_factor=1, batch_size=1)
    trainer.fit(StripeModule(network, recipe, max_steps=2, echoer=echoer), DataLoader(dataset))
    changed_stages = {
        name.split(".")[0]
        for name, tensor in network.state_dict().items()
        if not tensor.equal(snapshot[name])
    }
    assert changed_stages == {"stage_two"}


def test_missing_or_empty_dataset_directory_is_rejected(tmp_path):
    with pytest.raises(WeldsightError, match="no such directory"):
        load_split(str(tmp_path / "missing"), (512, 256), 0)
    with pytest.raises(WeldsightError, match="no labeled frames"):
        load_split(str(tmp_path), (512, 256), 0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_fine_tuning_on_gpu_preserves_accuracy(dataset_directory, tmp_path):
    config = StripeTrainingConfig(
        str(dataset_directory), steps=12, batch_size=64, learning_rate=1e-5
    )
    train_stripe_model(config, tmp_path, "cuda")
    base_iou = measure_stripe_iou(dataset_directory, "fast", "cuda")
    assert measure_stripe_iou(dataset_directory, tmp_path, "cuda") > 0.9 * base_iou > 0.4


def test_loader_workers_generate_different_frames():
    dataset = StripeTrainingDataset([], 1.0, RECIPES["fast"].network, seed=0)
    batches = iter(DataLoader(dataset, num_workers=2))
    assert not next(batches)[0].equal(next(batches)[0])
