"""The options of a defect training run, and the default hyperparameters of each preset.

Checkpoints and model cards store the fields of both dataclasses by name.
"""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from weldsight.runtime.model_card import Preset

DEFAULT_SIDE_PX = 512


@dataclass(frozen=True)
class DefectTrainingConfig:
    """The options of `weldsight train defects`. None selects the recipe's or base model's value."""

    data: tuple[Path, ...]  # datasets; the first provides the validation images
    steps: int | None = None  # None means the default, or no limit if `minutes` is set
    model: str = "fast"  # the base model; `paper` is always trained from scratch
    from_scratch: bool = False  # use only the preset of `model`
    pretrained: bool = True  # initialize a new backbone with ImageNet weights
    added_classes: tuple[str, ...] = ()  # learned from simulation only
    side_px: int | None = None  # longer side of the resized full image
    crop_px: int | None = None
    batch_size: int | None = None  # per process
    learning_rate: float | None = None
    simulated_share: float | None = None
    torch_share: float | None = None
    teacher: str | None = None  # `dinov2` or a defect model; None disables distillation
    pruned_share: float = 0.0  # fraction of the backbone's expansion channels to remove
    kept_share: float = 0.0  # fraction of the base weights in the final interpolation
    int8: bool = False
    fusion: bool = True
    denoise: bool | None = None
    weld_region: bool | None = None
    seed: int = 0
    minutes: float | None = None  # time limit of the entire run; the first limit reached ends it


@dataclass(frozen=True)
class DefectRecipe:
    """The hyperparameters whose defaults depend on the preset."""

    crop_px: int
    batch_size: int
    learning_rate: float
    simulated_share: float = 0.5  # fraction of crops with simulated or pasted defects
    torch_share: float = 0.3  # fraction of crops with a simulated torch

    def adapt_to_fine_tuning(self, has_new_classes: bool) -> DefectRecipe:
        """Return the recipe for fine-tuning, with smaller batches for more steps in a short run.

        New classes need the full learning rate, and mostly real crops: the simulator lacks them.
        """
        recipe = replace(self, batch_size=min(self.batch_size, 8))
        if has_new_classes:
            return replace(recipe, simulated_share=0.2, torch_share=0.15)
        return replace(recipe, learning_rate=0.4 * self.learning_rate)

    def apply_overrides(self, config: DefectTrainingConfig) -> DefectRecipe:
        """Return a copy in which each field that is set in `config` has that value."""
        values = {field.name: getattr(config, field.name) for field in fields(self)}
        return replace(self, **{name: value for name, value in values.items() if value is not None})


RECIPES: dict[Preset, DefectRecipe] = {
    "fast": DefectRecipe(crop_px=320, batch_size=16, learning_rate=3e-3),
    "paper": DefectRecipe(crop_px=320, batch_size=2, learning_rate=3e-4),
}
