"""Output of Matplotlib figures to files and arrays."""

from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from weldsight.array_types import Image
from weldsight.io.atomic_write import replace_atomically
from weldsight.io.output.signatures import FIGURE_CREATOR


def write_figure(path: Path, figure: Figure) -> None:
    """Save `figure` atomically, with metadata that identifies it as weldsight's output."""
    metadata_key = "Software" if path.suffix.lower() == ".png" else "Creator"
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, metadata={metadata_key: FIGURE_CREATOR})


def render_figure(figure: Figure) -> Image:
    """Return `figure` as an (H, W, 3) uint8 RGB image."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()  # type: ignore[no-untyped-call]
