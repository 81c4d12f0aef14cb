"""The path from annotated images through crops and batches to the `fast` detector's losses."""

from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from weldsight.annotations import AnnotatedImage, Annotation, stack_boxes
from weldsight.defects.inference import run_inference
from weldsight.geometry.boxes import compute_iou
from weldsight.networks.defects.occlusion_gate import OcclusionGate
from weldsight.networks.defects.outputs import AuxiliaryOutputs
from weldsight.runtime.model_card import DetectorConfig
from weldsight.simulation.defects.copy_paste import DefectCutout
from weldsight.training.defects.augmentation import sample_crop
from weldsight.training.defects.batch import collate_crops
from weldsight.training.defects.common_losses import PatchDiscriminator
from weldsight.training.defects.fast_losses import compute_fast_losses

CLASSES = ["wide", "small"]


def make_image(*boxes_px, side_px=128):
    """Return a gray image with an annotated rectangle per box: green if `wide`, else blue."""
    image = AnnotatedImage.from_pixels(np.full((side_px, side_px, 3), 120, np.uint8))
    for x0, y0, x1, y1 in boxes_px:
        is_wide = x1 - x0 > 40
        image.pixels[y0:y1, x0:x1] = (0, 255, 0) if is_wide else (0, 0, 255)
        outline_px = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], float)
        image.marks.append(Annotation.from_outline("wide" if is_wide else "small", outline_px))
    return image


def find_green_box(image):
    rows, columns = np.nonzero(image.pixels[..., 1].astype(int) - image.pixels[..., 0] > 100)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@given(st.integers(0, 2**32 - 1))
def test_annotations_match_pixels_after_crop_and_paste(seed):
    rng = np.random.default_rng(seed)
    image = make_image((100, 90, 170, 110), side_px=256)
    (annotation,) = image.marks
    crop = sample_crop(rng, image, rng.uniform(0.6, 1.3), (192, 192), annotation)
    assert np.abs(crop.marks[0].box_px - find_green_box(crop)).max() <= 2
    destination = make_image(side_px=192)
    cutout = DefectCutout.from_image(image, "wide", annotation.outline_px)
    cutout.paste(rng, destination, rng.uniform(0, 192, 2), 1)
    assert np.abs(destination.marks[0].box_px - find_green_box(destination)).max() <= 4


def test_batch_omits_fully_occluded_defect():
    image = make_image((10, 10, 20, 20), (40, 60, 120, 80))
    image.hidden[:, :80] = True
    assert collate_crops([image], CLASSES).boxes_px.tolist() == [[[40, 60, 120, 80]]]


def test_outputs_that_minimize_losses_decode_to_ground_truth():
    image = make_image((10, 10, 26, 22), (30, 70, 120, 100), (90, 20, 96, 27))
    batch = collate_crops([image], CLASSES)
    # Optimize the head outputs directly, without a network.
    levels = [torch.zeros(1, 6, size, size, requires_grad=True) for size in (32, 8)]
    stub_network = SimpleNamespace(compute_dense_outputs=lambda images: (levels, None))
    optimizer = torch.optim.Adam(levels)
    for step in range(80):
        optimizer.param_groups[0]["lr"] = 0.3 * (1 - step / 80)
        optimizer.zero_grad()
        losses, _ = compute_fast_losses(stub_network, batch)
        sum(losses.values()).backward()
        optimizer.step()
    outputs = [*(level[0].detach().numpy() for level in levels), *np.zeros((2, 1, 32, 32))]
    config = DetectorConfig(preset="fast", class_count=2, side_px=128, shapes_px=((9, 9), (60, 60)))
    detections = run_inference(lambda _: outputs, config, image.pixels, np.full(2, 0.5)).detections
    assert sorted(detections.class_ids) == [0, 1, 1]
    assert compute_iou(stack_boxes(image.marks), detections.boxes_px).max(1).min() > 0.9


def test_generator_and_discriminator_losses_have_disjoint_gradients():
    images = [make_image(), make_image()]
    images[0].hidden[:, :64] = True
    gate, discriminator = OcclusionGate(16), PatchDiscriminator(16)
    auxiliary = AuxiliaryOutputs(torch.rand(2, 16, 8, 8), None, None)
    losses = discriminator.compute_losses(gate, auxiliary, collate_crops(images, []))
    parameters = [gate.narrow.weight, discriminator[0].weight]
    has_gradient = {
        name: [
            gradient is not None
            for gradient in torch.autograd.grad(loss, parameters, allow_unused=True)
        ]
        for name, loss in losses.items()
    }
    assert has_gradient == {"generator": [True, False], "discriminator": [False, True]}
