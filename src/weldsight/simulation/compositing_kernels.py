"""Numba kernels of the real-time renderer. Their inner loops are written to auto-vectorize."""

import math

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image
from weldsight.jit import jit_compile
from weldsight.simulation.sensor import MAX_SLOPE

HAZE_ROW_STEP = 8  # Haze is smooth, so only every eighth row is stored.
NOISE_TABLE_SIGMA = 32  # Standard deviation of the int16 noise table.
SPECKLE_SIDE_PX = 256
_SAMPLES_PER_COLUMN = 7  # Locates a step edge to within 1/14 px.
_BLOCK_WIDTH_PX = 96  # Columns that are painted with one shared range of rows.
_HALO_SIGMA_RATIO = 3  # Sigma of the halo over that of the stripe.


@jit_compile
def render_background(
    frame: Image,
    black_level: int,
    glow: Image,
    spatter: Image,
    noise_table: NDArray[np.int16],
    noise_offsets: NDArray[np.int64],
    noise_sigma: float,
) -> None:
    """Overwrite the uint8 `frame` with everything except the laser: haze, spatter and noise.

    `glow` has one row per `HAZE_ROW_STEP` frame rows, plus one. `spatter` is a flattened image.
    Each row reads `noise_table` from its entry in `noise_offsets`.
    """
    height, width = frame.shape
    # Numba's operators widen to 64 bits. Ufuncs keep 16, so a vector holds four times as many.
    int16, add, multiply, right_shift = np.int16, np.add, np.multiply, np.right_shift
    # Read and shot noise: a linear fit to the square-root law in `scenes.compose_scene`.
    read_noise = int16(round(noise_sigma * 0.56 * 16))
    shot_noise = int16(round(noise_sigma * 16))
    offset = int16(black_level)
    max_intensity = int16(255 + 2 * noise_sigma)  # Saturated pixels keep a little noise.
    for row in range(height):
        glow_above, glow_below = glow[row // HAZE_ROW_STEP], glow[row // HAZE_ROW_STEP + 1]
        weight_above = int16(HAZE_ROW_STEP - row % HAZE_ROW_STEP)
        weight_below = int16(row % HAZE_ROW_STEP)
        spatter_row, noise_row = spatter[row * width :], noise_table[noise_offsets[row] :]
        frame_row = frame[row]
        for x in range(width):
            weighted_glow = add(
                multiply(glow_above[x], weight_above), multiply(glow_below[x], weight_below)
            )
            haze = right_shift(weighted_glow, int16(3))
            intensity = min(add(add(haze, offset), spatter_row[x]), max_intensity)
            sigma = add(read_noise, right_shift(multiply(intensity, shot_noise), int16(8)))
            noise = right_shift(add(multiply(noise_row[x], sigma), int16(256)), int16(9))
            frame_row[x] = min(max(add(intensity, noise), int16(0)), int16(255))


@jit_compile
def add_stripe(
    frame: Image,
    polyline_px: tuple[Floats, Floats],
    stripe_parameters: Floats,
    shift_px: int,
    transmission: Floats,
    speckle: Floats,
    halo: float,
) -> None:
    """Add the laser stripe to the uint8 `frame`, in place.

    Args:
        frame: (H, W) output of `render_background`.
        polyline_px: x and y of the projected surface, which is linear between these points.
        stripe_parameters: (2, W) sigma in pixels and peak intensity for each column.
        shift_px: Number of columns by which `stripe_parameters` is shifted to the right.
        transmission: Gain map that spans the frame, at any resolution.
        speckle: Flattened gain map with rows of `SPECKLE_SIDE_PX`: a square plus one row.
        halo: Fraction of the light that is scattered into the halo.
    """
    height, width = frame.shape
    sides = _split_step_edges(_rasterize_polyline(*polyline_px, width), height)
    peaks, falloffs = np.empty(width, np.float32), np.empty(width, np.float32)
    for column in range(width):
        source_column = min(max(column - shift_px, 0), width - 1)
        falloffs[column] = 0.5 / stripe_parameters[0, source_column] ** 2
        peaks[column] = stripe_parameters[1, source_column]
    for side in range(2):
        rows_px, gains = sides[side, 0], sides[side, 1]
        for start in range(0, width, _BLOCK_WIDTH_PX):
            block = slice(start, min(start + _BLOCK_WIDTH_PX, width))
            top, bottom = float(height), -1.0
            for column in range(block.start, block.stop):
                if gains[column]:
                    radius_px = 1.6 * _HALO_SIGMA_RATIO / np.sqrt(falloffs[column])
                    top = min(top, rows_px[column] - radius_px)
                    bottom = max(bottom, rows_px[column] + radius_px)
                    gains[column] *= transmission[
                        int(rows_px[column] * len(transmission) / height),
                        column * transmission.shape[1] // width,
                    ]
            block_parameters = rows_px[block], falloffs[block], peaks[block], gains[block]
            row_range = max(int(top), 0), min(int(bottom) + 1, height)
            halo_gain = np.float32(2 * halo / _HALO_SIGMA_RATIO)
            _paint_block(frame, row_range, start, block_parameters, speckle, halo_gain)


@jit_compile
def _rasterize_polyline(x_px: Floats, y_px: Floats, width: int) -> Floats:
    """Return (W, samples) stripe rows like `Sensor.trace_surface`, but infinite where unlit."""
    rows_px = np.full(width * _SAMPLES_PER_COLUMN, np.inf, np.float32)
    x_samples = (x_px + 0.5) * _SAMPLES_PER_COLUMN - 0.5
    for index in range(len(x_px) - 1):
        rise_px = y_px[index + 1] - y_px[index]
        if abs(rise_px) < MAX_SLOPE * (x_px[index + 1] - x_px[index]):
            slope = rise_px / (x_samples[index + 1] - x_samples[index])
            first = max(math.ceil(x_samples[index]), 0)
            segment = rows_px[first : max(math.ceil(x_samples[index + 1]), 0)]
            for step in range(len(segment)):
                row_px = y_px[index] + slope * (first + step - x_samples[index])
                segment[step] = min(segment[step], row_px)
    return rows_px.reshape(width, _SAMPLES_PER_COLUMN)


@jit_compile
def _split_step_edges(sampled_rows_px: Floats, height: int) -> Floats:
    """Return (side, 2, W): the stripe's row and its fraction of the light, for two sides.

    A column that contains a step edge receives light from both sides; others use the first only.
    """
    width, sample_count = sampled_rows_px.shape
    sides = np.zeros((2, 2, width), np.float32)
    for column in range(width):
        first_px, last_px = sampled_rows_px[column, 0], sampled_rows_px[column, -1]
        if abs(last_px - first_px) < 1 and 0 <= first_px <= height - 1:
            sides[0, 0, column], sides[0, 1, column] = (first_px + last_px) / 2, 1
            continue
        side, previous_px = -1, np.float32(-1e3)
        for row_px in sampled_rows_px[column]:
            if 0 <= row_px <= height - 1:
                side = min(side + (abs(row_px - previous_px) > 1), 1)
                sides[side, 0, column] += row_px
                sides[side, 1, column] += 1
                previous_px = row_px
        for side in range(2):
            sides[side, 0, column] /= max(sides[side, 1, column], 1)
            sides[side, 1, column] /= sample_count
    return sides


@jit_compile
def _paint_block(
    frame: Image,
    row_range: tuple[int, int],
    start_column: int,
    block_parameters: tuple[Floats, ...],
    speckle: Floats,
    halo_gain: np.float32,
) -> None:
    rows_px, falloffs, peaks, gains = block_parameters
    saturation = np.float32(255)
    for row in range(*row_range):
        frame_row = frame[row, start_column:]
        speckle_row = speckle[(row * SPECKLE_SIDE_PX + start_column) % SPECKLE_SIDE_PX**2 :]
        for x in range(len(rows_px)):
            offset_px = np.float32(row) - rows_px[x]
            exponent = offset_px * offset_px * falloffs[x]
            halo_exponent = exponent * np.float32(1 / _HALO_SIGMA_RATIO**2)
            profile = _approximate_decay(exponent) + halo_gain * _approximate_decay(halo_exponent)
            intensity = min(peaks[x] * profile * speckle_row[x], saturation)
            intensity = intensity * gains[x] + np.float32(0.5)
            frame_row[x] = np.int32(min(np.float32(frame_row[x]) + intensity, saturation))


@jit_compile
def _approximate_decay(exponent: np.float32) -> np.float32:
    """Return exp(-exponent) to within 0.02, as (1 - exponent / 16)^16, which vectorizes."""
    base = max(np.float32(1) - exponent * np.float32(1 / 16), np.float32(0))
    fourth_power = (base * base) * (base * base)
    return (fourth_power * fourth_power) * (fourth_power * fourth_power)
