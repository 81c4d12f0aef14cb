"""Artifacts of the camera's image processing and of the file format."""

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Image
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_white_noise


def add_recording_artifacts(rng: Generator, frame: Image) -> Image:
    """Randomly apply row banding, coarse noise, blur, gamma and JPEG compression to `frame`."""
    height, width = frame.shape
    if sample_bernoulli(rng, 0.12):
        row_offsets = sample_white_noise(rng, (1, height)) * rng.uniform(0, 1.5)
        frame = cv2.convertScaleAbs(np.maximum(frame + row_offsets, 0))
    if sample_bernoulli(rng, 0.12):  # The noise of a small or demosaiced image.
        grain_x, grain_y = rng.uniform(1, 3.5, 2)
        noise = sample_white_noise(rng, (int(width / grain_x) + 1, int(height / grain_y) + 1))
        sigma = float(frame.max()) * sample_log_uniform(rng, 0.005, 0.05)
        frame = cv2.convertScaleAbs(
            np.maximum(frame + cv2.resize(noise * sigma, (width, height)), 0)
        )
    if sample_bernoulli(rng, 0.12):
        frame = cv2.GaussianBlur(frame, (0, 0), rng.uniform(0.4, 1.1))
    if sample_bernoulli(rng, 0.2):
        levels = 255 * np.linspace(0, 1, 256) ** sample_log_uniform(rng, 0.55, 1.3)
        frame = cv2.LUT(frame, np.rint(levels).astype(np.uint8))
    if sample_bernoulli(rng, 0.2):
        frame = apply_jpeg_compression(frame, int(rng.integers(40, 96)))
    return frame


def apply_jpeg_compression(frame: Image, quality: int) -> Image:
    """Return an 8-bit gray `frame` as it is read back from a JPEG file of `quality`, 0 to 100."""
    _, encoded = cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, quality))
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
