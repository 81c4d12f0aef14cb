"""Reading of LabelMe files as stripe masks."""

import base64
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from weldsight import WeldsightError
from weldsight.io.datasets.detection.dataset import read_detection_dataset
from weldsight.io.datasets.labelme import read_labelme
from weldsight.io.datasets.stripe_dataset import read_stripe_dataset
from weldsight.io.images import encode_image, write_image

IMAGE = np.full((256, 300), 9, np.uint8)
STRIPE_MASK = np.zeros(IMAGE.shape, bool)
STRIPE_MASK[100:104, 20:201] = True
STRIPE_CORNERS = [[20, 100], [200, 100], [200, 103], [20, 103]]


def make_shape(points, shape_type, label="stripe", **fields):
    return {"label": label, "points": points, "shape_type": shape_type, **fields}


def encode_base64_png(image):
    return base64.b64encode(encode_image(image, ".png")).decode()


def write_sample(directory, *shapes, stem="frame", encoding="utf-8", **fields):
    """Write IMAGE and its LabelMe file, and return the path of the LabelMe file."""
    write_image(directory / f"{stem}.png", IMAGE)
    document = {"shapes": shapes, "imagePath": f"{stem}.png", "imageData": None} | fields
    path = directory / f"{stem}.json"
    path.write_text(json.dumps(document, ensure_ascii=False), encoding)
    return path


@pytest.mark.parametrize(
    "shape",
    [
        make_shape(STRIPE_CORNERS, "polygon"),
        make_shape(STRIPE_CORNERS, None, label="焊缝"),
        make_shape([[200, 103], [20, 100]], "rectangle"),
        make_shape(
            [[19.8, 100.2], [200, 103]], "mask", mask=encode_base64_png(np.ones((4, 181), np.uint8))
        ),
    ],
)
def test_every_shape_type_gives_the_same_mask(tmp_path, shape):
    _, mask = read_labelme(write_sample(tmp_path, shape))
    assert np.array_equal(mask, STRIPE_MASK)


def test_linestrip_is_drawn_as_an_open_polyline(tmp_path):
    shape = make_shape([[100, 50], [150, 200], [200, 50]], "linestrip")
    _, mask = read_labelme(write_sample(tmp_path, shape))
    assert mask[200, 149:152].all()
    assert mask[196:202, 150].all()
    assert not mask[50:150, 150].any()


def test_oriented_rectangle_is_read_as_a_polygon(tmp_path):
    corners = [[10, 20], [40, 5], [44, 13], [14, 28]]
    for shape_type in ("oriented_rectangle", "polygon"):
        write_sample(tmp_path, make_shape(corners, shape_type, "crack"), stem=shape_type)
    (_, rectangle_mask), (_, polygon_mask) = read_stripe_dataset(tmp_path)
    assert rectangle_mask.any()
    assert np.array_equal(rectangle_mask, polygon_mask)
    (annotation,) = read_detection_dataset(tmp_path).train[0].annotations
    assert annotation.outline_px.tolist() == corners


@pytest.mark.parametrize(
    "options",
    [
        {"imagePath": "..\\elsewhere\\frame.png"},
        {"imagePath": "C:\\data\\other.png", "imageData": encode_base64_png(IMAGE)},
        {"encoding": "utf-8-sig"},
    ],
)
def test_image_is_found_for_a_file_saved_on_windows(tmp_path, options):
    image, _ = read_labelme(write_sample(tmp_path, **options))
    assert np.array_equal(image, IMAGE)


def test_renamed_image_is_found_ignoring_case(tmp_path):
    path = write_sample(tmp_path, imagePath="missing.png").rename(tmp_path / "weld [1].json")
    (tmp_path / "frame.png").rename(tmp_path / "Weld [1].Png")
    image, _ = read_labelme(path)
    assert np.array_equal(image, IMAGE)


def test_labels_align_with_an_exif_rotated_image(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(STRIPE_MASK) * np.uint8(255)).save(tmp_path / "phone.jpg", exif=exif)
    shape = make_shape(STRIPE_CORNERS, "polygon")
    path = write_sample(tmp_path, shape, imagePath="phone.jpg", imageWidth=300, imageHeight=256)
    image, mask = read_labelme(path)
    assert np.array_equal(image > 127, mask)


def test_stripe_label_is_selected_among_several_labels(tmp_path):
    stripe = make_shape(STRIPE_CORNERS, "polygon", "Laser Stripe")
    spatter = make_shape([[0, 0], [9, 9]], "rectangle", "spatter")
    _, mask = read_labelme(write_sample(tmp_path, stripe, spatter))
    assert np.array_equal(mask, STRIPE_MASK)


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([make_shape(STRIPE_CORNERS, "polygon", "激光")], {"encoding": "gb2312"}, "UTF-8"),
        ([make_shape(STRIPE_CORNERS, "spline")], {}, "spline"),
        ([make_shape(STRIPE_CORNERS, "polygon", label) for label in "ab"], {}, "which of a, b"),
        ([], {"imageWidth": 256, "imageHeight": 300}, "labeled at 256 x 300"),
    ],
)
def test_error_names_the_invalid_file_and_the_cause(tmp_path, shapes, options, message):
    with pytest.raises(WeldsightError, match=rf"frame\.json.*{message}"):
        read_labelme(write_sample(tmp_path, *shapes, **options))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    points=st.lists(st.lists(st.floats(-9e4, 9e4), min_size=2, max_size=2), max_size=4),
    shape_type=st.sampled_from(
        ["polygon", "linestrip", "line", "rectangle", "circle", "mask", "point"]
    ),
    embedded_mask=st.none() | st.text(),
)
def test_arbitrary_shape_gives_a_mask_or_an_error(tmp_path, points, shape_type, embedded_mask):
    path = write_sample(tmp_path, make_shape(points, shape_type, mask=embedded_mask))
    if points and shape_type != "mask":
        _, mask = read_labelme(path)
        assert mask.shape == IMAGE.shape
    else:
        with pytest.raises(WeldsightError, match=r"frame\.json"):
            read_labelme(path)
