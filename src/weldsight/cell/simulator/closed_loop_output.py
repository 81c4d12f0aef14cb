"""The plot and the CSV table of a simulated weld."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from weldsight.cell.simulator.closed_loop import WeldStep
from weldsight.io.csv_writer import open_frame_csv
from weldsight.io.figures import write_figure
from weldsight.simulation.workpiece import Workpiece

_COLUMNS = ("status", "time_s", "x_mm", "y_mm", "z_mm", "error_mm")


def plot_weld(steps: list[WeldStep], workpiece: Workpiece) -> Figure:
    """Plot the torch and the true seam, and their distance, over the position along the seam."""
    figure = Figure(figsize=(9.6, 7.2))
    path_axes, error_axes = figure.subplots(2, 1, sharex=True)
    welding_steps = [step for step in steps if step.torch_mm[1] >= 0]
    torch_mm = np.array([step.torch_mm for step in welding_steps])
    seam_mm = np.array([step.seam_mm for step in welding_steps])
    for axis, name in ((0, "lateral"), (2, "height")):
        path_axes.plot(seam_mm[:, 1], seam_mm[:, axis], linewidth=6, alpha=0.3, color=f"C{axis}")
        path_axes.plot(torch_mm[:, 1], torch_mm[:, axis], color=f"C{axis}", label=f"torch, {name}")
    path_axes.axhline(0, color="k", linestyle=":", label="programmed path")
    path_axes.set(ylabel="mm", title="The torch (thin) on the true seam (wide)")
    error_axes.plot(torch_mm[:, 1], [step.error_mm for step in welding_steps], color="C3")
    error_axes.set(xlabel="along the seam, mm", ylabel="torch from seam, mm", ylim=(0, 0.2))
    for index, interval_mm in enumerate(workpiece.tack_intervals_mm):
        error_axes.axvspan(*interval_mm, color="C1", alpha=0.25, label=None if index else "tack")
    error_axes.axvspan(*workpiece.glare_interval_mm, color="k", alpha=0.15, label="glare")
    for axes in (path_axes, error_axes):
        axes.legend(loc="upper right")
        axes.grid(alpha=0.3)
    return figure


def write_weld_outputs(
    output_directory: Path, steps: list[WeldStep], workpiece: Workpiece
) -> list[Path]:
    """Write `weld.csv` and `weld.png`, and return their paths."""
    table_path, plot_path = output_directory / "weld.csv", output_directory / "weld.png"
    with open_frame_csv(table_path, _COLUMNS) as table:
        for index, step in enumerate(steps):
            values = (step.time_s, *step.torch_mm, step.error_mm)
            table.write_row(str(index), step.status, *(f"{value:z.4f}" for value in values))
    write_figure(plot_path, plot_weld(steps, workpiece))
    return [table_path, plot_path]
