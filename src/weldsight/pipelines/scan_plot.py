"""The overview plot of a scan."""

import numpy as np
from matplotlib.figure import Figure

from weldsight.array_types import Floats
from weldsight.guidance.torch_path import TorchPath

_MAX_TORCH_MARKER_COUNT = 20  # For each path.
_TORCH_LENGTH_RATIO = 0.05  # Of the cloud's largest extent.


def plot_scan(cloud_mm: Floats, paths: list[TorchPath], excluded_mm: Floats) -> Figure:
    """Plot the (N, 3) cloud and the torch paths in two views along the base frame's axes.

    `excluded_mm` are the (M, 3) seam points that are in no path.
    """
    figure = Figure(figsize=(11, 8))
    extents_mm = np.ptp(cloud_mm, axis=0) if len(cloud_mm) else np.zeros(3)
    x_axis, middle_axis, shortest_axis = np.argsort(-extents_mm, kind="stable")
    torch_length_mm = _TORCH_LENGTH_RATIO * extents_mm[x_axis]
    views = ((middle_axis, shortest_axis), (shortest_axis, middle_axis))
    for axes, (y_axis, color_axis) in zip(figure.subplots(2, 1), views, strict=True):
        view = [x_axis, y_axis]
        axes.scatter(*cloud_mm[:, view].T, c=cloud_mm[:, color_axis], s=1, cmap="bone", alpha=0.6)
        for path in paths:
            poses = path.base_from_torch
            marker_poses = poses[:: len(poses) // _MAX_TORCH_MARKER_COUNT + 1]
            tips_mm = marker_poses[:, :3, 3]
            torches_mm = np.stack([tips_mm, tips_mm - torch_length_mm * marker_poses[:, :3, 2]])
            axes.plot(torches_mm[..., x_axis], torches_mm[..., y_axis], color="C2", linewidth=0.8)
            axes.plot(*path.segment.points_mm[:, view].T, ".", color="C1")
            axes.plot(poses[:, x_axis, 3], poses[:, y_axis, 3], color="C3")
        axes.plot(*excluded_mm[:, view].T, "x", color="C4")
        axes.set(xlabel=f"{'xyz'[x_axis]}, mm", ylabel=f"{'xyz'[y_axis]}, mm")
        axes.set_aspect("equal", adjustable="datalim")
    figure.suptitle(
        "In the robot's base: seam points (orange), path (red), torch (green), excluded (purple)"
    )
    return figure
