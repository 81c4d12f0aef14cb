"""Post-training int8 quantization with NNCF."""

import contextlib
import io
import logging
import math
import os
from collections.abc import Sequence

import numpy as np
import onnx

from weldsight.array_types import Floats
from weldsight.defects.scales import resize_to_scale
from weldsight.io.datasets.detection.sample import DetectionSample
from weldsight.runtime.model_card import DetectorConfig
from weldsight.runtime.openvino_backend import import_openvino
from weldsight.training.onnx_export import import_onnxruntime

_MAX_CALIBRATION_IMAGES = 64  # Empirical.


def quantize_graph(
    onnx_model: onnx.ModelProto, config: DetectorConfig, samples: Sequence[DetectionSample]
) -> onnx.ModelProto:
    """Quantize `onnx_model`, calibrating its activation ranges on evenly spaced `samples`."""
    # NNCF imports both runtimes, so import them first with their telemetry disabled.
    import_openvino()
    import_onnxruntime()
    os.environ["NNCF_CI"] = "1"  # Disables the telemetry of NNCF itself.
    import nncf

    def prepare_inputs(sample: DetectionSample) -> dict[str, Floats]:
        image = resize_to_scale(sample.read().pixels, config.side_px / max(sample.size_px))
        return {"image": image.transpose(2, 0, 1)[None].astype(np.float32)}

    calibration_samples = samples[:: math.ceil(len(samples) / _MAX_CALIBRATION_IMAGES)]
    nncf.set_log_level(logging.ERROR)
    with contextlib.redirect_stdout(io.StringIO()):  # NNCF prints progress bars.
        quantized_model: onnx.ModelProto = nncf.quantize(
            onnx_model,
            nncf.Dataset(calibration_samples, prepare_inputs),
            subset_size=len(calibration_samples),
            preset=nncf.QuantizationPreset.MIXED,
        )
    return quantized_model
