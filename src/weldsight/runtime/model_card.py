"""The model directory format: the schema of `model.json`, and loading with integrity checks.

The field names of the models in this module are the keys of `model.json`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Final, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from weldsight.errors import WeldsightError
from weldsight.io.output.manifest import compute_sha256

CARD_FILE = "model.json"
GRAPH_FILE = "model.onnx"
WEIGHTS_FILE = "weights.safetensors"
SHIPPED_MODELS_DIRECTORY = Path(__file__).parents[1] / "models"
FORMAT_VERSION: Final = 1
MAX_ODDS_EXPONENT = 4  # Upper bound of `StripeNetworkConfig.odds_exponent`. Empirical.
DETECTOR_STRIDES_PX = (4, 16)  # The fine and the coarse level of the `fast` detector.

Task = Literal["stripe", "defects"]
Preset = Literal["fast", "paper"]
IntensityScaling = Literal["root-range", "equalise"]


class StripeNetworkConfig(BaseModel):
    """The architecture and preprocessing of a stripe network."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: Preset
    width_px: int = Field(ge=32, le=4096, multiple_of=32)
    height_px: int = Field(ge=32, le=4096, multiple_of=32)
    scaling: IntensityScaling
    evidence: Literal["softplus", "exp"]  # activation that maps logits to evidence
    # Focal loss makes a network underconfident; the finder raises its odds to this power.
    odds_exponent: float = Field(default=1.0, ge=1, le=MAX_ODDS_EXPONENT)
    upright: bool = False  # trained on labeled frames, so it may know which line is the stripe
    trained_on_bands: bool = False  # also trained on the tracker's straightened search bands

    @property
    def size_px(self) -> tuple[int, int]:
        """The (width, height) of the network input."""
        return self.width_px, self.height_px


class DetectorConfig(BaseModel):
    """The architecture, preprocessing and postprocessing of a defect detector."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: Preset
    class_count: int = Field(ge=1, le=1000)
    side_px: int = Field(ge=64, le=2048, multiple_of=32)  # longer side of the resized full image
    # Typical (width, height) of the training boxes at that image size, sorted by area.
    shapes_px: tuple[tuple[float, float], ...] = Field(min_length=2, max_length=32)
    chained_classes: tuple[int, ...] = ()  # elongated classes, whose cells are linked into one box
    fusion: bool = True  # False omits the shallow features, for ablation
    block_widths: tuple[int, ...] | None = None  # expansion widths after pruning; None if unpruned
    denoise: bool = False  # apply the paper's bilateral filter
    weld_region: bool = False  # apply the paper's adaptive threshold


class ModelCard(BaseModel):
    """The fields of `model.json` that all tasks share."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    TASK: ClassVar[Task]

    format_version: Literal[1]
    task: Task
    classes: tuple[str, ...]
    graph_sha256: str
    weights_sha256: str
    training: dict[str, JsonValue]  # data, settings and metrics; informational only


class StripeCard(ModelCard):
    """The model card of a stripe network."""

    TASK = "stripe"

    network: StripeNetworkConfig


class DetectorCard(ModelCard):
    """The model card of a defect detector."""

    TASK = "defects"

    network: DetectorConfig
    thresholds: dict[str, float]  # minimum reported score, by class
    simulated_classes: tuple[str, ...]  # trained without any label on a real image

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        if len(self.classes) != self.network.class_count:
            raise ValueError(
                f"classes has {len(self.classes)} names, "
                f"but network.class_count is {self.network.class_count}"
            )
        if set(self.classes) != set(self.thresholds):
            raise ValueError(
                f"thresholds has the keys {list(self.thresholds)}, expected {list(self.classes)}"
            )
        return self


@dataclass(frozen=True)
class ModelDirectory[Card: ModelCard]:
    """The path and the card of a model whose files have passed their checksums."""

    path: Path
    card: Card


def open_model[Card: ModelCard](model: str | Path, card_type: type[Card]) -> ModelDirectory[Card]:
    """Open a shipped model by name, or a model directory by path, and verify its checksums."""
    prefix = f"{card_type.TASK}-"
    shipped_names = sorted(
        path.name.removeprefix(prefix) for path in SHIPPED_MODELS_DIRECTORY.glob(f"{prefix}*")
    )
    is_shipped = model in shipped_names
    directory = SHIPPED_MODELS_DIRECTORY / f"{prefix}{model}" if is_shipped else Path(model)
    task = read_model_task(directory)
    if task is None:
        raise WeldsightError(
            f"{model}: not a model directory: {CARD_FILE} is missing. "
            f"Use {', '.join(shipped_names)}, or the output directory of "
            f"`weldsight train {card_type.TASK}`."
        )
    if task != card_type.TASK:
        raise WeldsightError(f"{model}: expected a {card_type.TASK} model, got a {task} model.")
    card = _read_card(directory / CARD_FILE, card_type)
    for name, digest in ((GRAPH_FILE, card.graph_sha256), (WEIGHTS_FILE, card.weights_sha256)):
        path = directory / name
        if not path.is_file():
            raise make_corrupt_model_error(path, "the file is missing")
        if compute_sha256(path) != digest:
            raise make_corrupt_model_error(path, f"its SHA-256 does not match {CARD_FILE}")
    return ModelDirectory(directory, card)


def read_model_task(directory: Path) -> Task | None:
    """Return the task of the model in `directory`, or None if it contains no model card."""
    path = directory / CARD_FILE
    return _read_card(path, ModelCard, extra="ignore").task if path.is_file() else None


def make_corrupt_model_error(path: Path, reason: str) -> WeldsightError:
    """Return the error for a corrupt model file or directory, including the remedy."""
    return WeldsightError(
        f"{path}: the model is corrupt: {reason}. "
        "Copy the entire model directory again, or reinstall weldsight for a shipped model."
    )


def _read_card[Card: ModelCard](
    path: Path, card_type: type[Card], extra: Literal["forbid", "ignore"] = "forbid"
) -> Card:
    text = path.read_text("utf-8-sig", errors="replace")
    try:
        return card_type.model_validate_json(text, extra=extra)
    except ValidationError as error:
        details_by_key = {".".join(map(str, details["loc"])): details for details in error.errors()}
        version = details_by_key.get("format_version", {"input": None})["input"]
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise WeldsightError(
                f"{path}: format_version is {version}, but this release supports up to "
                f"{FORMAT_VERSION}. Upgrade weldsight."
            ) from None
        key, details = next(iter(details_by_key.items()))
        raise make_corrupt_model_error(path, f"{key} {details['msg']}".strip()) from None
