"""Residual plots of the calibration steps."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from weldsight.array_types import Floats
from weldsight.calibration.observations import BoardView
from weldsight.calibration.residuals import compute_rms

if TYPE_CHECKING:  # One step must not import the others.
    from weldsight.calibration.camera import CameraCalibration
    from weldsight.calibration.hand_eye import HandEyeCalibration
    from weldsight.calibration.laser_plane import LaserCalibration
    from weldsight.calibration.stereo import StereoCalibration

RMS_ARROW_LENGTH = 0.015  # As a fraction of the plot's width.
MAX_LABEL_COUNT = 30
MAX_LABEL_LENGTH = 24


def plot_camera(result: CameraCalibration) -> Figure:
    """Plot the reprojection residuals of each corner and each view."""
    return _plot_reprojection(result.views, result.points_px, result.fit.residuals_px)


def plot_stereo(result: StereoCalibration) -> Figure:
    """Plot the reprojection residuals of both cameras, with their frames side by side."""
    right_offset_px = (result.fit.camera.width_px, 0)
    points_px = []
    for pair in result.pairs:
        if not pair.is_dropped:
            points_px.append(pair.require_corners().points_px)
            points_px.append(pair.right.require_corners().points_px + right_offset_px)
    return _plot_reprojection(
        result.pairs, np.vstack(points_px), result.fit.residuals_px, camera_count=2
    )


def plot_laser(result: LaserCalibration) -> Figure:
    """Plot the distance from the laser plane of each point and each view."""
    figure, axes = _create_figure(result.views, "Distance from the plane, mm RMS")
    for line_mm in result.lines_mm:
        axes.plot(*result.compute_residuals_mm(line_mm), ".", markersize=2)
    axes.set(
        xlabel="along the line, mm", ylabel="off the plane, mm", title="Each point of each line"
    )
    return figure


def plot_hand_eye(result: HandEyeCalibration) -> Figure:
    """Plot each view's deviation from the board's mean position in the base frame."""
    figure, axes = _create_figure(result.views, "Scatter of the board's corners, mm RMS")
    deviations_mm = result.fit.residuals_mm.mean(axis=1)
    for axis_name, values_mm in zip("xyz", deviations_mm.T, strict=True):
        axes.plot(np.arange(len(values_mm)) + 1, values_mm, "o-", label=axis_name)
    axes.set(xlabel="view used", ylabel="mm", title="The board in the robot's base, from its mean")
    axes.legend()
    return figure


def _plot_reprojection(
    views: Sequence[BoardView],
    points_px: Floats,
    view_residuals_px: Sequence[Floats],
    camera_count: int = 1,
) -> Figure:
    figure, axes = _create_figure(views, "Reprojection error, px RMS")
    size_px = next(view.size_px for view in views if not view.is_dropped)
    width_px, height_px = np.multiply(size_px, (camera_count, 1))
    borders_px = np.linspace(0, width_px, camera_count + 1)
    axes.vlines(borders_px, 0, height_px, color="black", linewidth=0.8)
    residuals_px = np.concatenate(view_residuals_px)
    exact_gain = RMS_ARROW_LENGTH * width_px / max(compute_rms(residuals_px), 1e-6)
    gain = float(f"{exact_gain:.1g}")
    arrows = (*points_px.T, *residuals_px.T)
    axes.quiver(*arrows, angles="xy", scale_units="xy", scale=1 / gain, width=0.002, color="C0")
    axes.set(
        xlim=(0, width_px), ylim=(height_px, 0), aspect="equal", xlabel="x, px", ylabel="y, px"
    )
    axes.set_title(f"Residual at each corner, {gain:g} times enlarged")
    return figure


def _create_figure(views: Sequence[BoardView], bar_title: str) -> tuple[Figure, Axes]:
    """Return a figure with a bar chart of the views' residuals, and the empty axes on its left."""
    figure = Figure(figsize=(12, 5))
    figure.subplots_adjust(left=0.07, right=0.98, wspace=0.4)
    main_axes, bar_axes = figure.subplots(1, 2, width_ratios=(3, 2))
    residuals = [0 if view.is_dropped else view.residual or 0 for view in views]
    bar_axes.barh(range(len(views)), residuals)
    ticks = range(0, len(views), len(views) // MAX_LABEL_COUNT + 1)
    labels = [ascii(views[index].name[-MAX_LABEL_LENGTH:])[1:-1] for index in ticks]
    bar_axes.set_yticks(ticks, labels, fontsize=8, parse_math=False)
    for index, view in enumerate(views):
        if view.is_dropped:
            bar_axes.text(0, index, " dropped", color="C3", va="center", fontsize=8)
    bar_axes.set(title=bar_title, ylim=(len(views) - 0.5, -0.5))
    main_axes.grid(alpha=0.3)
    return figure, main_axes
