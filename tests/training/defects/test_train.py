"""Short training runs of both detectors, and evaluation and export of the results."""

import json
import shutil
from functools import partial

import numpy as np
import onnx
import pytest
import timm
import torch
from support import invoke_cli, simulate_weld_image
from typer.testing import CliRunner

from weldsight import DefectDetector, WeldsightError
from weldsight.cli.train import app
from weldsight.io.images import write_image
from weldsight.networks.defects.factory import load_detector
from weldsight.runtime.model_card import DetectorCard, open_model
from weldsight.runtime.openvino_backend import OpenVinoColorNetwork
from weldsight.runtime.torch_backend import TorchColorNetwork
from weldsight.simulation.defects.dataset import write_defect_dataset
from weldsight.training.defects.config import DefectTrainingConfig
from weldsight.training.defects.evaluate import evaluate_defect_model
from weldsight.training.defects.export import export_defect_model
from weldsight.training.defects.initialization import initialize_detector
from weldsight.training.defects.splits import load_detection_split
from weldsight.training.defects.train import OUTPUT_FILES, train_defect_model


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset")
    write_defect_dataset(directory, range(15), (320, 256), seed=0)
    return directory


def load_network(model):
    return load_detector(open_model(model, DetectorCard))


def count_parameters(model):
    return sum(map(torch.numel, load_network(model).parameters()))


def invoke_train_defects(*arguments):
    return CliRunner().invoke(app, ["defects", *map(str, arguments)])


def test_distillation_pruning_and_int8_give_working_model(dataset_directory, tmp_path):
    config = DefectTrainingConfig(
        (dataset_directory,),
        steps=2,
        learning_rate=1e-6,
        batch_size=4,
        teacher="fast",
        pruned_share=0.1,
        int8=True,
    )
    train_defect_model(config, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(OUTPUT_FILES)
    assert count_parameters(tmp_path) < 0.95 * count_parameters("fast")
    assert b"QuantizeLinear" in (tmp_path / "model.onnx").read_bytes()
    before, after = (
        evaluate_defect_model(dataset_directory / "train", model, "cpu").scores
        for model in ("fast", tmp_path)
    )
    # Pruning loses about 40% of the mAP50 here, and two steps recover none of it.
    assert after.map50 > 0.4 * before.map50 > 0.1


def test_keep_interpolates_toward_base_weights(dataset_directory, tmp_path):
    config = DefectTrainingConfig(
        (dataset_directory,), steps=1, crop_px=128, learning_rate=0.2, batch_size=2, kept_share=0.9
    )
    comparison = train_defect_model(config, tmp_path).against_start["held_out"]
    assert (comparison.frames, comparison.verdict) == (3, "too few frames")
    assert comparison.before > 0.2
    bias_change = load_network(tmp_path).hidden_head.bias - load_network("fast").hidden_head.bias
    # The first AdamW update equals the learning rate, 0.01 in warmup, and 10% of it remains.
    assert bias_change.abs().item() == pytest.approx(0.001, rel=0.05)


def test_keep_requires_base_model(dataset_directory, tmp_path):
    config = DefectTrainingConfig(
        (dataset_directory,), steps=1, model="paper", pretrained=False, kept_share=0.5
    )
    with pytest.raises(WeldsightError, match=r"--keep 0\.5 requires a base model"):
        train_defect_model(config, tmp_path)


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], (True, True)), (["--no-denoise"], (False, True)), (["--no-weld-region"], (True, False))],
)
def test_fine_tuning_inherits_preprocessing(
    dataset_directory, tmp_path, monkeypatch, options, expected
):
    base_model = shutil.copytree(open_model("fast", DetectorCard).path, tmp_path / "base")
    card = json.loads((base_model / "model.json").read_text())
    card["network"] |= {"denoise": True, "weld_region": True}
    (base_model / "model.json").write_text(json.dumps(card))
    configs = []
    monkeypatch.setattr(
        "weldsight.training.defects.train.train_defect_model",
        lambda config, *args, **kwargs: configs.append(config),
    )
    invoke_train_defects(dataset_directory, "-o", tmp_path / "out", "--model", base_model, *options)
    network, _ = initialize_detector(configs[0], load_detection_split((dataset_directory,), ()))
    assert (network.config.denoise, network.config.weld_region) == expected


def test_new_classes_reuse_graph_and_summary_lists_dropped_classes(dataset_directory, tmp_path):
    data_yaml = dataset_directory / "german.yaml"
    data_yaml.write_text("train: train/images\nval: val/images\nnames: [a, b, c, d, e, Kerbe]\n")
    summary = invoke_train_defects(
        data_yaml, "-o", tmp_path, "--steps", 1, "--batch-size", 2, "--crop", 128
    ).stdout
    assert "cannot be compared" in summary
    assert "does NOT report crack, pore" in summary
    pixels = simulate_weld_image("pore", size=(224, 160)).pixels
    expected_outputs = TorchColorNetwork(load_network(tmp_path))(pixels)
    actual_outputs = DefectDetector(model=tmp_path, precision="f32").network(pixels)
    assert len(actual_outputs[0]) == 4 + 6
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        assert np.abs(actual - expected).max() < 0.01
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)


def test_paper_detector_trains_and_detects_custom_classes(dataset_directory, tmp_path, monkeypatch):
    # One block per stage has every kind of layer, and halves the training and compilation.
    create_model = partial(timm.create_model, layers=(1, 1, 1, 1))
    monkeypatch.setattr(timm, "create_model", create_model)
    data_yaml = dataset_directory / "renamed.yaml"
    data_yaml.write_text(
        (dataset_directory / "data.yaml").read_text().replace("spatter", "Spritzer")
    )
    config = DefectTrainingConfig(
        (data_yaml,),
        steps=1,
        model="paper",
        pretrained=False,
        side_px=128,
        batch_size=2,
        denoise=True,
    )
    train_defect_model(config, tmp_path)
    detector = DefectDetector(min_score=0, model=tmp_path)
    defects = detector(simulate_weld_image("crack", size=(160, 96)).pixels)
    assert "Spritzer" in defects.labels
    assert defects.boxes_px.min() >= 0
    assert (defects.boxes_px.max(0) <= (160, 96, 160, 96)).all()


def test_exported_graph_matches_model_outputs(tmp_path):
    pytest.importorskip("onnxruntime", reason="ONNX Runtime has no build for this Python version")
    (graph_path,), error = export_defect_model("fast", tmp_path / "defects.onnx")
    assert error < 1e-3
    graph = onnx.load(graph_path).graph
    assert "BatchNormalization" not in {node.op_type for node in graph.node}
    assert all(output.type.tensor_type.shape.dim[1].dim_value for output in graph.output)
    pixels = simulate_weld_image("pore").pixels
    expected_outputs = DefectDetector(precision="f32").network(pixels)
    actual_outputs = OpenVinoColorNetwork(graph_path, "f32")(pixels)
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        assert np.abs(actual - expected).max() < 0.01


def test_evaluate_infers_defect_task_from_dataset(dataset_directory, tmp_path):
    summary = json.loads(invoke_cli("evaluate", dataset_directory, "-o", tmp_path, "--json").stdout)
    assert summary["photographs"] == 3
    assert summary["map50"] > 0.2
    assert list(summary["map50_by_grade"]) == ["none", "light", "medium", "heavy"]
    assert (tmp_path / "precision-recall.png").stat().st_size > 5000


def test_invalid_labels_fail_before_output_is_written(tmp_path):
    (tmp_path / "data/labels").mkdir(parents=True)
    (tmp_path / "data/classes.txt").write_text("crack\n")
    (tmp_path / "data/labels/a.txt").write_text("0 0.5 0.5 0.1 0.1\n3 0.5 0.5 0.1 0.1\n")
    write_image(tmp_path / "data/images/a.png", simulate_weld_image().pixels)
    with pytest.raises(WeldsightError, match=r"a\.txt:2: unknown class 3"):
        train_defect_model(DefectTrainingConfig((tmp_path / "data",), steps=1), tmp_path / "model")
    assert not (tmp_path / "model").exists()
