"""Inference of a stripe segmentation model on a CPU or a GPU."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Protocol

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.imaging.grayscale import convert_to_gray
from weldsight.imaging.resize import resize_area
from weldsight.optional_dependencies import require_extra
from weldsight.runtime.devices import Device, is_gpu
from weldsight.runtime.model_card import (
    GRAPH_FILE,
    WEIGHTS_FILE,
    StripeCard,
    make_corrupt_model_error,
    open_model,
)
from weldsight.runtime.openvino_backend import OpenVinoGrayNetwork, Precision, import_openvino
from weldsight.stripe.normalization import normalize_intensity

# A tenth of the whole frame's work, and the joint is found as often.
BAND_INPUT_SIZE_PX = (384, 32)
# Without context, the network classifies a short straight line as spatter. A Gaussian prior raises
# the odds near the band's center row, where the previous stripe was. Set on simulated frames.
PRIOR_PEAK_ODDS = 100
BAND_TRAINED_PRIOR_PEAK_ODDS = 4  # Such a network has learned most of the prior.
PRIOR_SIGMA_ROWS = 2
_ROW_OFFSETS = np.arange(BAND_INPUT_SIZE_PX[1], dtype=np.float32) - (BAND_INPUT_SIZE_PX[1] - 1) / 2
_PRIOR_SHAPE = np.exp(-0.5 * (_ROW_OFFSETS[:, None] / PRIOR_SIGMA_ROWS) ** 2)


class SegmentationBackend(Protocol):
    """A compiled network with a preallocated (H, W) input buffer."""

    input: Floats

    def run(self) -> Floats:
        """Return the (H, W, 2) evidence for the current contents of `input`."""


class StripeSegmenter:
    """Computes per-pixel evidence for background and stripe. Not thread-safe.

    The model detects horizontal stripes only, so pass `transposed=True` for a vertical one. Each
    result is (H, W, 2) at the network's resolution, and the next inference overwrites it.
    """

    def __init__(
        self, model: str | Path, device: Device, precision: Precision = "auto", threads: int = 0
    ) -> None:
        directory = open_model(model, StripeCard)
        self.config = directory.card.network
        is_band_trained = self.config.trained_on_bands
        peak_odds = BAND_TRAINED_PRIOR_PEAK_ODDS if is_band_trained else PRIOR_PEAK_ODDS
        self._prior_odds = 1 + peak_odds * _PRIOR_SHAPE
        self.network: SegmentationBackend
        self._get_cpu_network = cache(
            partial(OpenVinoGrayNetwork, directory.path / GRAPH_FILE, precision, threads)
        )
        # The `paper` network has a fixed input size, and a GPU is fast enough on whole frames.
        self.supports_bands = self.config.preset == "fast" and not is_gpu(device)
        if is_gpu(device):
            with require_extra("cuda"):
                from weldsight.networks.stripe.eufnet import EUFNet
                from weldsight.runtime.torch_backend import CudaGraphNetwork
            network = EUFNet.load(self.config, directory.path / WEIGHTS_FILE)
            self.network = CudaGraphNetwork(network, self.config.size_px)
        else:
            import_openvino()
            with ThreadPoolExecutor(1) as executor:  # Warm up Numba while OpenVINO compiles.
                executor.submit(resize_area, convert_to_gray(np.zeros((16, 16), np.uint8)), (1, 1))
                self.network = self._get_cpu_network()
        graph_size_px = self.network.input.shape[::-1]
        if graph_size_px != self.config.size_px:
            raise make_corrupt_model_error(
                directory.path,
                f"the input size is {self.config.size_px} in its card "
                f"but {graph_size_px} in its graph",
            )

    def __call__(self, gray: Image, transposed: bool = False) -> Floats:
        """Return the evidence for a whole gray image."""
        return self._infer(self.network, gray, transposed)

    def infer_band(self, band: Image, transposed: bool, is_short: bool) -> Floats:
        """Return the evidence for a straightened band, with a prior on its center row.

        If `is_short`, the band is resized to half as many columns.
        """
        width, height = BAND_INPUT_SIZE_PX
        network = self._get_cpu_network((width // 2 if is_short else width, height))
        evidence = self._infer(network, band, transposed)
        evidence[..., 1] = (evidence[..., 1] + 1) * self._prior_odds - 1
        return evidence

    def _infer(self, network: SegmentationBackend, gray: Image, transposed: bool) -> Floats:
        height_px, width_px = network.input.shape
        resized = resize_area(gray, (width_px, height_px), transposed)
        normalize_intensity(resized, self.config.scaling, out=network.input)
        return network.run()
