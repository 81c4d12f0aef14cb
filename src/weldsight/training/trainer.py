"""The Lightning trainer configuration that stripe and defect training share."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import RichProgressBar
from lightning.pytorch.strategies import DDPStrategy
from pydantic import JsonValue
from torch.utils.data import DataLoader, Dataset

from weldsight.errors import WeldsightError
from weldsight.runtime.devices import Device, is_gpu
from weldsight.runtime.model_card import CARD_FILE
from weldsight.runtime.torch_backend import require_gpu
from weldsight.training.checkpoints import AtomicCheckpointIO, CheckpointWriter
from weldsight.training.history import HistoryLogger
from weldsight.training.time_budget import ScheduledModule, TimeBudget

_MAX_LOADER_WORKERS = 15  # Per GPU process. Empirical.
_PROGRESS_BAR_TOTAL = 1000


def prepare_run(output_directory: Path, device: Device, seed: int) -> None:
    """Check the output directory and the device, and seed PyTorch. Call before building a model."""
    if (output_directory / CARD_FILE).exists():
        raise WeldsightError(
            f"{output_directory}: already contains a model. Choose another output directory."
        )
    if is_gpu(device):
        require_gpu()
    torch.manual_seed(seed)


def interpolate_weights(
    network: torch.nn.Module, base_state: dict[str, torch.Tensor], fraction: float
) -> None:
    """Move the weights of `network` toward `base_state` by `fraction`, in place.

    This is weight-space ensembling (Wortsman et al. 2022, arXiv:2109.01903).
    """
    if not fraction:
        return
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor.lerp_(base_state[name].to(tensor), fraction)


@contextmanager
def _flush_denormals() -> Iterator[None]:
    """Flush denormals to zero: a confident network's tiny gradients slow a CPU by 20%."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


class _ProgressBar(RichProgressBar):
    """Progress bar in thousandths of the run, since a timed run has no known step count."""

    @property
    def total_train_batches(self) -> int:
        return _PROGRESS_BAR_TOTAL

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        completed = int(_PROGRESS_BAR_TOTAL * pl_module.progress)
        super().on_train_batch_end(trainer, pl_module, outputs, batch, completed - 1)


class TrainingSession:
    """A training run in `output_directory`, which resumes from the checkpoint there, if any.

    `settings` must equal the checkpoint's, and is recorded in the model card.
    """

    def __init__(
        self,
        output_directory: Path,
        settings: dict[str, JsonValue],
        device: Device,
        loss_names: Sequence[str],
        metric_names: Sequence[str],
        time_budget: TimeBudget,
    ) -> None:
        self._output_directory = output_directory
        self._settings = settings
        self._device = device
        self._metric_names = metric_names
        self._time_budget = time_budget
        self._process_count = int(os.environ.get("WORLD_SIZE", "1"))
        self._history = HistoryLogger(output_directory, loss_names, metric_names)
        self._checkpoint_writer = CheckpointWriter(output_directory, settings)
        self.resume_step = self._checkpoint_writer.read_resume_step()  # 0 for a new run

    @property
    def completed_steps(self) -> int:
        """The step of the last validation, which is the final step once `fit` has returned."""
        return int(self._history.rows[-1]["step"])

    def derive_data_seed(self, seed: int) -> int:
        """Return a seed that differs by rank and resume step, so that no samples are repeated."""
        return hash((seed, int(os.environ.get("RANK", "0")), self.resume_step)) % 2**63

    def fit[Item](
        self,
        module: ScheduledModule,
        dataset: Dataset[Item],
        batch_size: int | None,
        validation_loader: object,
        show_progress: bool,
    ) -> dict[str, float | None] | None:
        """Train `module`, and return the final validation metrics, or None on a nonzero rank.

        `batch_size=None` means that `dataset` yields complete batches.
        """
        logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
        logging.getLogger("lightning.fabric").setLevel(logging.WARNING)
        use_gpu = is_gpu(self._device)
        with warnings.catch_warnings(), _flush_denormals():
            warnings.filterwarnings("ignore", module="lightning")
            warnings.filterwarnings("ignore", message=".*(find_unused_parameters|Grad strides).*")
            trainer = self._build_trainer(module.max_steps, show_progress)
            cores_per_process = (os.cpu_count() or 1) // trainer.num_devices
            worker_count = min(_MAX_LOADER_WORKERS, cores_per_process) if use_gpu else 0
            trainer.fit(
                module,
                DataLoader(dataset, batch_size, num_workers=worker_count, pin_memory=use_gpu),
                validation_loader,
                ckpt_path=self._checkpoint_writer.path if self.resume_step else None,
                weights_only=True,
            )
        if not trainer.is_global_zero:
            return None
        self._history.write_plot()
        if not all(tensor.isfinite().all() for tensor in module.state_dict().values()):
            raise WeldsightError(
                f"{self._output_directory}: training diverged to non-finite weights. "
                "Start a new run with a lower --learning-rate."
            )
        return {name: self._history.rows[-1].get(name) for name in self._metric_names}

    def finalize_model(self, write_model: Callable[[dict[str, JsonValue]], None]) -> None:
        """Call `write_model` with the settings for the model card, then delete the checkpoint."""
        run_metadata: dict[str, JsonValue] = {
            "steps": self.completed_steps,
            "device": self._device,
            "processes": self._process_count,
        }
        write_model(self._settings | run_metadata)
        self._checkpoint_writer.path.unlink(missing_ok=True)

    def _build_trainer(self, max_steps: int, show_progress: bool) -> lightning.Trainer:
        processes_per_node = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        # Without bf16 instructions, bf16 is many times slower than float32.
        if self._device == "cuda":
            supports_bf16 = torch.cuda.is_bf16_supported()
        else:
            supports_bf16 = torch.cpu._is_avx512_bf16_supported()
        callbacks = [self._history, self._time_budget, self._checkpoint_writer]
        if show_progress:
            callbacks.append(_ProgressBar())
        is_distributed = self._process_count > 1
        return lightning.Trainer(
            accelerator=self._device,
            devices=processes_per_node,
            num_nodes=self._process_count // processes_per_node,
            # Frozen parameters receive no gradients.
            strategy=DDPStrategy(find_unused_parameters=True) if is_distributed else "auto",
            precision="bf16-mixed" if supports_bf16 else "32-true",
            max_steps=max_steps,
            val_check_interval=max_steps,  # `TimeBudget` triggers the earlier validations.
            check_val_every_n_epoch=None,
            num_sanity_val_steps=0,
            gradient_clip_val=1.0,
            benchmark=True,
            callbacks=callbacks,
            plugins=[AtomicCheckpointIO()],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=show_progress,
            enable_model_summary=False,
        )
