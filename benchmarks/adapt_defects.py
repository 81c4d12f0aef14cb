"""Fine-tune the defect detector on a rig's own classes, and train YOLO11n for the same time.

DATA is a YOLO dataset with `train/`, `val/` and `data.yaml`. Both models train on `train/` only.
Their final weights are evaluated on `val/` with the same metric code. The time limit includes
startup and export for weldsight, but not for YOLO11n.

This requires Ultralytics (AGPL), which is not a dependency of weldsight: pip install --no-deps
ultralytics psutil requests polars. Without --yolo-weights, YOLO11n starts from random weights.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import yaml
from adapt_stripe import time_command

from weldsight import DefectDetector
from weldsight.io.datasets.detection.dataset import DetectionDataset, read_detection_dataset
from weldsight.training.defects.evaluate import collect_predictions
from weldsight.training.defects.metrics import PredictionRecord, compute_detection_metrics


def train_weldsight(
    data_directory: Path, dataset: DetectionDataset, minutes: float, work_directory: Path
) -> list[PredictionRecord]:
    """Fine-tune the shipped detector, and return its predictions on the validation images.

    Training holds out part of `train/` to select its thresholds.
    """
    model_directory = work_directory / "model"
    duration_s = time_command(
        "train", "defects", data_directory / "train", "-o", model_directory, "--minutes", minutes
    )
    print(f"weldsight took {duration_s:.0f} s.", flush=True)
    detector = DefectDetector(model=model_directory)
    card = detector.card
    return collect_predictions(detector.network, card.network, card.classes, dataset.validation)


def train_yolo(
    data_directory: Path,
    dataset: DetectionDataset,
    minutes: float,
    work_directory: Path,
    weights_path: Path | None,
) -> list[PredictionRecord]:
    """Train YOLO11n, and return its predictions on the validation images.

    `weights_path=None` starts from random weights.
    """
    thread_count = torch.get_num_threads()
    config_directory = work_directory / "settings"
    config_directory.mkdir()
    os.environ.update(
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_CONFIG_DIR=str(config_directory),
        YOLO_VERBOSE="false",
    )
    import ultralytics
    from ultralytics.models.yolo.detect import DetectionTrainer

    ultralytics.settings.update(sync=False)

    class TimedTrainer(DetectionTrainer):
        """Trainer that spends all of its time and all cores on training."""

        def _setup_train(self) -> None:
            super()._setup_train()
            torch.set_num_threads(thread_count)  # Ultralytics leaves one core idle.

        def build_dataset(self, *args: object, **kwargs: object) -> object:
            """Give all batches the median shape, which enables shuffling in `rect` mode."""
            yolo_dataset = super().build_dataset(*args, **kwargs)
            shapes_px = yolo_dataset.batch_shapes
            shapes_px[:] = np.sort(shapes_px, axis=0)[len(shapes_px) // 2]
            return yolo_dataset

        def validate(self) -> tuple[dict, float]:
            """Skip the validation that a timed run performs after every epoch."""
            return {}, 0.0

        def final_eval(self) -> None:
            """Skip the final validation."""

    train_directory = work_directory / "train"
    shutil.copytree(data_directory / "train", train_directory, copy_function=shutil.copyfile)
    for directory in (train_directory, *train_directory.iterdir()):
        directory.chmod(0o700)  # Ultralytics writes a cache next to the labels.
    data_config = {
        "train": "train/images",
        "val": "train/images",
        "names": list(dataset.classes),
        "path": str(work_directory),
    }
    (work_directory / "data.yaml").write_text(yaml.safe_dump(data_config))
    side_px = max(max(sample.size_px) for sample in dataset.train)
    start_s = time.monotonic()
    model = ultralytics.YOLO(weights_path or "yolo11n.yaml")
    model.train(
        trainer=TimedTrainer,
        data=work_directory / "data.yaml",
        time=minutes / 60,
        imgsz=side_px,
        rect=True,  # An image of a long bead would fill a quarter of a square input.
        batch=4,
        nbs=4,  # One optimizer step per batch. The default of 64 would give one per epoch.
        flipud=0.5,
        cache="ram",
        device="cpu",
        pretrained=bool(weights_path),
        amp=False,
        plots=False,
        save=False,  # The last epoch is still saved.
        patience=0,
        project=work_directory,
    )
    print(f"YOLO11n took {time.monotonic() - start_s:.0f} s: {model.trainer.epoch + 1} epochs.")
    final_model = ultralytics.YOLO(model.trainer.last)
    records = []
    for sample in dataset.validation:
        result = final_model.predict(sample.path, imgsz=side_px, conf=0.001, verbose=False)[0]
        boxes = result.boxes.numpy()
        labels = [dataset.classes[class_id] for class_id in boxes.cls.astype(np.int64)]
        records.append(
            PredictionRecord.from_detections(
                sample.annotations, None, boxes.xyxy, boxes.conf, labels
            )
        )
    return records


def main() -> None:
    """Train both models, and print their metrics as a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--yolo-weights", type=Path, help="yolo11n.pt, trained on COCO")
    options = parser.parse_args()
    dataset = read_detection_dataset(options.data)
    yolo_name = f"YOLO11n, from {'COCO weights' if options.yolo_weights else 'scratch'}"
    with tempfile.TemporaryDirectory() as work_directory:
        arguments = (options.data, dataset, options.minutes, Path(work_directory))
        records_by_model = {
            "weldsight, fine-tuned": train_weldsight(*arguments),
            yolo_name: train_yolo(*arguments, options.yolo_weights),
        }
    print(f"\n| {options.minutes:g} minutes | mAP50 | mAP50-95 | {' | '.join(dataset.classes)} |")
    print("| --- " * (3 + len(dataset.classes)) + "|")
    for name, records in records_by_model.items():
        metrics = compute_detection_metrics(records, dataset.classes)
        values = (metrics.map50, metrics.map50_95, *metrics.ap50.values())
        cells = ["-" if value is None else f"{value:.3f}" for value in values]
        print(f"| {name} | {' | '.join(cells)} |")
    if not options.yolo_weights:
        print("\nOnly weldsight had pretrained weights, which favors it.")


if __name__ == "__main__":
    main()
