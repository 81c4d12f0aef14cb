"""Opening and validating model directories."""

import json
import shutil

import pytest

from weldsight import StripeFinder, WeldsightError
from weldsight.runtime.model_card import SHIPPED_MODELS_DIRECTORY, StripeCard, open_model


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(SHIPPED_MODELS_DIRECTORY / "stripe-fast", tmp_path / "modèle 1")


@pytest.mark.parametrize("name", ["model.json", "model.onnx", "weights.safetensors"])
def test_truncated_file_error_names_file_and_remedy(model_directory, name):
    path = model_directory / name
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(WeldsightError, match=rf"{name}: the model is corrupt.*Copy"):
        StripeFinder(model=model_directory)


def test_newer_format_version_requests_upgrade(model_directory):
    card_path = model_directory / "model.json"
    card_path.write_text(json.dumps(json.loads(card_path.read_text()) | {"format_version": 2}))
    with pytest.raises(WeldsightError, match="Upgrade"):
        open_model(model_directory, StripeCard)


def test_card_with_bom_and_crlf_opens(model_directory):
    card_path = model_directory / "model.json"
    card_path.write_text(card_path.read_text(), "utf-8-sig", newline="\r\n")
    StripeFinder(model=model_directory)
    assert open_model(model_directory, StripeCard).card == open_model("fast", StripeCard).card


def test_unknown_name_error_lists_shipped_models():
    with pytest.raises(WeldsightError, match="fast, paper"):
        open_model("fastest", StripeCard)
