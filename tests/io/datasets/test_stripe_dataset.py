"""Reading of directories of stripe images and masks."""

import numpy as np
import pytest

from weldsight import WeldsightError
from weldsight.io.datasets.stripe_dataset import read_stripe_dataset
from weldsight.io.images import write_image

IMAGE = np.full((256, 300), 9, np.uint8)
MASK_IMAGE = np.zeros_like(IMAGE)
MASK_IMAGE[100:104, 20:201] = 255


def test_image_is_paired_with_its_mask_ignoring_case_and_name_suffix(tmp_path):
    write_image(tmp_path / "Images/A.JPG", IMAGE)
    write_image(tmp_path / "Masks/a_mask.png", MASK_IMAGE)
    ((_, mask),) = read_stripe_dataset(tmp_path)
    assert np.array_equal(mask, MASK_IMAGE > 0)


def test_all_invalid_samples_are_reported_together(tmp_path):
    for name in ("a.png", "b.png", "c.png"):
        write_image(tmp_path / "images" / name, IMAGE)
    write_image(tmp_path / "masks/a.png", MASK_IMAGE)
    write_image(tmp_path / "masks/c.png", MASK_IMAGE[:150])
    with pytest.raises(WeldsightError, match=r"b\.png: no mask.*\n.*c\.png: 300 x 150"):
        list(read_stripe_dataset(tmp_path))


def test_training_rejects_a_dataset_whose_masks_are_all_empty(tmp_path):
    samples = pytest.importorskip("weldsight.training.stripe.samples")
    write_image(tmp_path / "images/a.png", IMAGE)
    write_image(tmp_path / "masks/a.png", np.zeros_like(IMAGE))
    with pytest.raises(WeldsightError, match="every mask is empty"):
        samples.load_split(str(tmp_path), (64, 64), 0)
