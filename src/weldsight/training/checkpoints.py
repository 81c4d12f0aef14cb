"""Checkpoints from which an interrupted training run resumes."""

import json
import pickle
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO
from pydantic import JsonValue

from weldsight.errors import WeldsightError
from weldsight.io.atomic_write import replace_atomically

CHECKPOINT_FILE = "checkpoint.ckpt"
_SETTINGS_KEY = "weldsight"


class AtomicCheckpointIO(TorchCheckpointIO):
    """Checkpoint plugin that stages its file in the destination directory.

    Lightning stages it in the system's temporary directory, from which a rename may be a copy.
    """

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        """Write `checkpoint` to `path` atomically."""
        with replace_atomically(Path(path)) as temporary_path:
            torch.save(checkpoint, temporary_path)


class CheckpointWriter(lightning.Callback):
    """Callback that saves after each validation, with the `settings` that a resume must match."""

    def __init__(self, output_directory: Path, settings: dict[str, JsonValue]) -> None:
        self.path = output_directory / CHECKPOINT_FILE
        self._settings = settings

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        """Add the settings to `checkpoint`."""
        checkpoint[_SETTINGS_KEY] = json.dumps(self._settings)

    def on_validation_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        """Save the complete training state."""
        trainer.save_checkpoint(self.path, weights_only=False)

    def read_resume_step(self) -> int:
        """Return the step of the existing checkpoint, or 0 if there is none.

        Raises `WeldsightError` if the checkpoint is corrupt or has different settings.
        """
        if not self.path.exists():
            return 0
        try:
            checkpoint = torch.load(self.path, map_location="cpu", weights_only=True)
            saved_settings = json.loads(checkpoint[_SETTINGS_KEY])
        except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError) as error:
            raise WeldsightError(
                f"{self.path}: the checkpoint is corrupt. Delete it to restart training."
            ) from error
        mismatches = [
            f"{name} was {saved_settings.get(name)}, got {value}"
            for name, value in self._settings.items()
            if saved_settings.get(name) != value
        ]
        if mismatches:
            raise WeldsightError(
                f"{self.path}: checkpoint of an unfinished run with different settings "
                f"({'; '.join(mismatches)}). Repeat the original command to resume, "
                "or choose another output directory."
            )
        return int(checkpoint["global_step"])
