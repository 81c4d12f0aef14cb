"""The training history: `history.csv` and its plot, `curves.png`."""

import csv
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lightning
from matplotlib.figure import Figure
from torch import Tensor

from weldsight.io.atomic_write import replace_atomically
from weldsight.io.figures import write_figure

CURVES_FILE = "curves.png"
HISTORY_FILE = "history.csv"
_MIN_PLOT_INTERVAL_S = 60  # Plotting takes as long as several training steps.


class HistoryLogger(lightning.Callback):
    """Callback that records the mean losses and the metrics at each validation.

    The rows are saved in the checkpoint, so a resumed run keeps them.
    """

    def __init__(
        self, output_directory: Path, loss_names: Sequence[str], metric_names: Sequence[str]
    ) -> None:
        self.rows: list[dict[str, float]] = []
        self._output_directory = output_directory
        self._loss_names = loss_names
        self._metric_names = metric_names
        self._step_losses: list[list[Tensor]] = []  # since the last validation
        self._last_plot_s = time.monotonic()

    @property
    def state_key(self) -> str:
        """The checkpoint key of this callback's state, which is part of the checkpoint format."""
        return "Curves"

    def state_dict(self) -> dict[str, Any]:
        """Return the rows recorded so far."""
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the state that `state_dict` returned."""
        self.rows = state_dict["rows"]

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any, **__: Any) -> None:
        """Record the losses of this step."""
        self._step_losses.append([trainer.callback_metrics[name] for name in self._loss_names])

    def on_validation_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        """Append a row and, on rank 0, update the output files."""
        row: dict[str, float] = {"step": trainer.global_step}
        loss_series = zip(*self._step_losses, strict=True)
        for name, values in zip(self._loss_names, loss_series, strict=False):
            row[name] = sum(map(float, values)) / len(values)
        row |= {
            name: float(value)
            for name, value in trainer.callback_metrics.items()
            if name in self._metric_names
        }
        self._step_losses.clear()
        self.rows.append(row)
        if trainer.is_global_zero:
            self._write_csv()
            if time.monotonic() - self._last_plot_s > _MIN_PLOT_INTERVAL_S:
                self.write_plot()

    def write_plot(self) -> None:
        """Plot the losses and the metrics against the step, and write `curves.png`."""
        self._last_plot_s = time.monotonic()
        figure = Figure(figsize=(10, 4), layout="constrained")
        loss_axes, metric_axes = figure.subplots(1, 2)
        steps = [row["step"] for row in self.rows]
        for axes, names in ((loss_axes, self._loss_names), (metric_axes, self._metric_names)):
            for name in names:
                axes.plot(steps, [row.get(name) for row in self.rows], ".-", label=name)
            axes.set_xlabel("step")
            axes.grid(alpha=0.3)
            axes.legend()
        loss_axes.set(title="Training", yscale="log")
        metric_axes.set(title="Held-out frames")
        write_figure(self._output_directory / CURVES_FILE, figure)

    def _write_csv(self) -> None:
        with (
            replace_atomically(self._output_directory / HISTORY_FILE) as temporary_path,
            temporary_path.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, ("step", *self._loss_names, *self._metric_names))
            writer.writeheader()
            writer.writerows(self.rows)
