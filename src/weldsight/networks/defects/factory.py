"""Construction and loading of the defect detector that a config specifies."""

from safetensors.torch import load_file

from weldsight.networks.defects.fast import FastDetector
from weldsight.networks.defects.paper import PaperDetector
from weldsight.runtime.model_card import WEIGHTS_FILE, DetectorCard, DetectorConfig, ModelDirectory

Detector = FastDetector | PaperDetector


def build_detector(config: DetectorConfig, pretrained: bool = False) -> Detector:
    """Build an untrained detector. `pretrained` downloads and caches ImageNet backbone weights."""
    if config.preset == "paper":
        return PaperDetector(config, pretrained)
    return FastDetector(config, pretrained)


def load_detector(model_directory: ModelDirectory[DetectorCard]) -> Detector:
    """Load the detector in `model_directory`, in evaluation mode."""
    network = build_detector(model_directory.card.network)
    network.load_state_dict(load_file(model_directory.path / WEIGHTS_FILE))
    return network.eval()
