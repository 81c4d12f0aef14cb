"""Reading of defect data sets in YOLO, COCO, Pascal VOC and LabelMe format.

A defect is a (label, points) pair in pixels: two points are a box, and more are a polygon.
"""

import base64
import json
import shutil
import zlib
from contextlib import suppress

import numpy as np
import pytest
from corruption import generate_corruptions
from PIL import ExifTags, Image
from support import SHARED, requires_real_data

from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.dataset import read_detection_dataset
from weldsight.io.images import encode_image

WIDTH, HEIGHT = 80, 40
CLASSES = ("crack", "pore")
YAML_NAMES = "names: [crack, pore]\n"
PORE_CORNERS = [[20, 10], [60, 30]]
PORE = ("pore", PORE_CORNERS)
PORE_BOX = ("pore", [20, 10, 60, 30])
PORE_YOLO_ROW = "1 0.5 0.5 0.5 0.5"
OUT_OF_BOUNDS_PORE = ("pore", [[20, 10], [160, 30]])
RANDOM_IMAGE = object()  # As a file's content: noise that is seeded by the file's name.


def write_files(root, content_by_name):
    """Write text, bytes, an array as an image, or a dict as JSON. Return `root`."""
    for name, content in content_by_name.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is RANDOM_IMAGE:
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            content = rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
        if isinstance(content, np.ndarray):
            content = encode_image(content, path.suffix)
        if isinstance(content, dict):
            content = json.dumps(content, indent=1)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def write_yolo_dataset(root, label_text, extra_files=None):
    """Write a data set of the one image `a.png`. Return `root`."""
    files = {"classes.txt": "crack\npore", "images/a.png": RANDOM_IMAGE, "labels/a.txt": label_text}
    return write_files(root, files | (extra_files or {}))


def compute_bounding_box(points):
    return np.r_[np.min(points, 0), np.max(points, 0)].tolist()


def build_yolo(defects):
    rows = []
    for label, points in defects:
        coordinates = np.divide(points, (WIDTH, HEIGHT))
        if len(coordinates) == 2:
            coordinates = np.array([coordinates.mean(0), np.ptp(coordinates, axis=0)])
        rows.append(" ".join(map(str, [CLASSES.index(label), *coordinates.ravel()])))
    return "\n".join(rows)


def build_voc(defects, size_px=(WIDTH, HEIGHT)):
    lines = ["<annotation>", "<size><width>{}</width><height>{}</height></size>".format(*size_px)]
    for label, points in defects:
        bounds = zip(("xmin", "ymin", "xmax", "ymax"), compute_bounding_box(points), strict=True)
        box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in bounds)
        vertices = "".join(
            f"<x{index}>{x}</x{index}><y{index}>{y}</y{index}>"
            for index, (x, y) in enumerate(points, start=1)
        )
        polygon = f"<polygon>{vertices}</polygon>" if len(points) > 2 else ""
        lines.append(f"<object><name>{label}</name><bndbox>{box}</bndbox>{polygon}</object>")
    return "\n".join([*lines, "</annotation>"])


def build_labelme(defects, shape_type=None, **fields):
    shapes = [
        {
            "label": label,
            "points": points,
            "shape_type": shape_type or ("rectangle" if len(points) == 2 else "polygon"),
        }
        for label, points in defects
    ]
    return {"shapes": shapes, "imagePath": "..\\old\\name.png", "imageData": None} | fields


def build_coco(defects_by_image):
    annotations = []
    for image_id, defects in enumerate(defects_by_image.values()):
        for label, points in defects:
            x0, y0, x1, y1 = compute_bounding_box(points)
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": image_id,
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "category_id": CLASSES.index(label) + 1,
                    "segmentation": [np.ravel(points).tolist()] if len(points) > 2 else [],
                }
            )
    categories = [{"id": 0, "name": "project", "supercategory": "none"}]  # As Roboflow writes it.
    for category_id, name in enumerate(CLASSES, start=1):
        categories.append({"id": category_id, "name": name, "supercategory": "project"})
    images = [{"id": index, "file_name": name} for index, name in enumerate(defects_by_image)]
    return {"categories": categories, "images": images, "annotations": annotations}


def get_boxes(sample):
    return [
        (annotation.label, annotation.box_px.round(6).tolist()) for annotation in sample.annotations
    ]


def get_error_message(path):
    with pytest.raises(WeldsightError) as error_info:
        read_detection_dataset(path)
    return str(error_info.value)


@pytest.mark.parametrize("seed", range(5))
def test_all_formats_give_the_same_annotations(tmp_path, seed):
    rng = np.random.default_rng(seed)
    defects_by_stem = {
        f"image{image_index}": [
            (CLASSES[index % 2], rng.uniform(0, (WIDTH, HEIGHT), (rng.integers(2, 6), 2)).tolist())
            for index in range(defect_count)
        ]
        for image_index, defect_count in enumerate([0, 2, *rng.integers(0, 9, 3)])
    }
    items = defects_by_stem.items()
    images = {f"{stem}.png": RANDOM_IMAGE for stem in defects_by_stem}
    label_files_by_format = {
        "yolo": {f"{stem}.txt": build_yolo(defects) for stem, defects in items}
        | {"data.yaml": YAML_NAMES},
        "voc": {f"{stem}.xml": build_voc(defects) for stem, defects in items},
        "labelme": {f"{stem}.json": build_labelme(defects) for stem, defects in items},
        "coco": {"all.json": build_coco({f"{stem}.png": defects for stem, defects in items})},
    }
    for format_name, label_files in label_files_by_format.items():
        dataset = read_detection_dataset(write_files(tmp_path / format_name, images | label_files))
        assert (dataset.classes, dataset.validation, dataset.notes) == (CLASSES, [], [])
        assert [sample.name for sample in dataset.train] == list(images)
        for sample, defects in zip(dataset.train, defects_by_stem.values(), strict=True):
            for annotation, (label, points) in zip(sample.annotations, defects, strict=True):
                expected_outline_px = pytest.approx(np.array(points)) if len(points) > 2 else None
                assert annotation.label == label
                assert annotation.box_px == pytest.approx(compute_bounding_box(points))
                assert annotation.outline_px == expected_outline_px


def build_splits(image_template, label_template, label_format="yolo", validation_name="val"):
    """Return the files for a training image `a`, a validation image `b` and a test image `c`."""
    files = {}
    for split, stem in (("train", "a"), (validation_name, "b"), ("test", "c")):
        label_by_format = {
            "yolo": PORE_YOLO_ROW,
            "coco": build_coco({f"{stem}.png": [PORE]}),
            "voc": build_voc([PORE]),
            "voc without size": build_voc([PORE], size_px=(0, 0)),
            "labelme": build_labelme([PORE]),
        }
        files[image_template.format(split=split, stem=stem)] = RANDOM_IMAGE
        files[label_template.format(split=split, stem=stem)] = label_by_format[label_format]
    return files


ULTRALYTICS_FILES = build_splits("images/{split}/{stem}.png", "labels/{split}/{stem}.txt")
ROBOFLOW_FILES = build_splits(
    "{split}/images/{stem}.png", "{split}/labels/{stem}.txt", validation_name="valid"
)
LAYOUTS = {
    "ultralytics": {
        **ULTRALYTICS_FILES,
        "welds.yaml": "path: C:\\missing\\welds\ntrain: [images\\train]\nval: Images/VAL\n"
        "test:\nnames:\n  1: pore\n  0: crack",
    },
    "roboflow": {
        **ROBOFLOW_FILES,
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
        + YAML_NAMES,
    },
    "yaml with irregular whitespace": {
        **ROBOFLOW_FILES,
        "data.yaml": "train:\xa0train\rval:\tvalid\rnames:\r\t- crack\r  - pore\r---\r",
    },
    "yaml from another machine": {
        **ROBOFLOW_FILES,
        "data.yaml": "train: /x/y/train/images\nval: /x/y/valid\n" + YAML_NAMES,
    },
    "image lists": {
        **build_splits("images/{stem}.png", "labels/{stem}.txt"),
        "data.yaml": "train: one.txt\nval: two.txt\n" + YAML_NAMES,
        "one.txt": "./images/a.png\n\n./images/a.png",
        "two.txt": "D:\\set\\images\\B.PNG\r\n",
    },
    "no yaml": {
        **ULTRALYTICS_FILES,
        "labels/classes.txt": "crack\npore",
        "images/val/._b.png": "macOS metadata",
    },
    "cvat": {
        **build_splits("obj_{split}_data/{stem}.png", "obj_{split}_data/{stem}.txt"),
        "obj.names": "crack\npore\n",
        "train.txt": "data/obj_train_data/a.png",
    },
    "coco": build_splits(
        "{split}2017/{stem}.png", "annotations/instances_{split}2017.json", "coco"
    ),
    "coco with splits in images": build_splits(
        "images/{split}/{stem}.png", "annotations/{split}.json", "coco"
    ),
    "coco with one image directory": build_splits("images/{stem}.png", "{split}.json", "coco"),
    "roboflow coco": build_splits(
        "{split}/{stem}.png", "{split}/_annotations.coco.json", "coco", validation_name="valid"
    ),
    "voc": {
        **build_splits("VOC2007/JPEGImages/{stem}.png", "VOC2007/Annotations/{stem}.xml", "voc"),
        "VOC2007/ImageSets/Main/trainval.txt": "a\nb",
        "VOC2007/ImageSets/Main/val.txt": "b.png",
        "VOC2007/ImageSets/Main/test.txt": "c",
        "VOC2007/ImageSets/Main/pore_train.txt": "c -1",
    },
    "voc next to images": build_splits(
        "{split}/{stem}.png", "{split}/{stem}.xml", "voc without size"
    ),
    "voc in parallel directories": build_splits(
        "images/{split}/{stem}.png", "annotations/{split}/{stem}.xml", "voc"
    ),
    "labelme": build_splits("Set é/{split}/{stem}.png", "Set é/{split}/{stem}.json", "labelme"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_training_and_validation_splits(tmp_path, layout):
    dataset = read_detection_dataset(write_files(tmp_path, LAYOUTS[layout]))
    for samples, name in ((dataset.train, "a.png"), (dataset.validation, "b.png")):
        assert [(sample.name, get_boxes(sample)) for sample in samples] == [(name, [PORE_BOX])]


@pytest.mark.parametrize(
    ("layout", "split_path", "expected_name"),
    [
        ("roboflow", "valid", "b.png"),
        ("roboflow", "test", "c.png"),
        ("ultralytics", "images/val", "b.png"),
        ("ultralytics", "labels/val", "b.png"),
        ("coco", "val2017", "b.png"),
        ("coco", "annotations/instances_val2017.json", "b.png"),
        ("roboflow coco", "test", "c.png"),
    ],
)
def test_single_split_is_read_with_the_dataset_classes(tmp_path, layout, split_path, expected_name):
    dataset = read_detection_dataset(write_files(tmp_path, LAYOUTS[layout]) / split_path)
    assert [sample.name for sample in dataset.train] == [expected_name]
    assert dataset.validation == []
    assert dataset.classes == CLASSES


def test_nested_test_directory_is_skipped(tmp_path):
    test_files = {"images/test/c.png": RANDOM_IMAGE, "labels/test/c.txt": PORE_YOLO_ROW}
    write_yolo_dataset(tmp_path, PORE_YOLO_ROW, test_files)
    assert [sample.name for sample in read_detection_dataset(tmp_path).train] == ["a.png"]


@pytest.mark.parametrize(
    "row",
    [
        "\ufeff1\t.5\t.5\t.5\t.5 \r\n\r\n",
        "1.0 5e-1 .5 .5 .5 # comment",
        "1 0,5 0,5 0,5 0,5",
        "1,0.5,0.5,0.5,0.5",
        "Pore 0.5, 0.5, 0.5, 0.5",
    ],
)
def test_yolo_row_variants_give_the_same_box(tmp_path, row):
    (sample,) = read_detection_dataset(write_yolo_dataset(tmp_path, row)).train
    assert get_boxes(sample) == [PORE_BOX]


def test_yolo_file_may_mix_polygons_and_boxes(tmp_path):
    write_yolo_dataset(tmp_path, f"0 0 0 .5 0 .5 1\n{PORE_YOLO_ROW}")
    (sample,) = read_detection_dataset(tmp_path).train
    assert get_boxes(sample) == [("crack", [0, 0, 40, 40]), PORE_BOX]


def test_notes_count_clipped_boxes_empty_boxes_and_unlabeled_images(tmp_path):
    rows = "0 0.9 0.5 0.274 0.5\n0 0.5 0.5 0 0.2"
    write_yolo_dataset(tmp_path, rows, {"images/b.png": RANDOM_IMAGE})
    dataset = read_detection_dataset(tmp_path)
    assert list(map(get_boxes, dataset.train)) == [[("crack", [61.04, 10, 80, 30])], []]
    assert dataset.notes == [
        f"Boxes slightly outside their image, clipped: 1, at {tmp_path}/labels/a.txt:1",
        f"Boxes with no area, skipped: 1, at {tmp_path}/labels/a.txt:2",
        f"Images with no label file, assumed defect-free: 1, at {tmp_path}/images/b.png",
    ]


def test_yolo_errors_are_reported_together_with_file_and_line(tmp_path):
    message_by_row = {
        "2 .5 .5 .1 .1": "unknown class 2",
        "0 40 20 8 8": "pixels",
        "0 .9 .5 .6 .1": "outside the 80 x 40",
        "0 1.02 .5 .02 .1": "outside the 80 x 40",
        "0 .5 .5 .1 .1 .9": "6 fields",
        "0 .5 x .1 .1": "'x'",
        "0 .5 nan .1 .1": "nan",
        "0 .5 .5 -.1 .1": "negative",
    }
    orphaned_labels = {f"labels/orphan{index}.txt": PORE_YOLO_ROW for index in range(5)}
    write_yolo_dataset(tmp_path, "\n".join([PORE_YOLO_ROW, *message_by_row]), orphaned_labels)
    errors = get_error_message(tmp_path).splitlines()
    for index, expected in enumerate(message_by_row.values()):
        assert errors[index].startswith(f"{tmp_path}/labels/a.txt:{index + 2}: ")
        assert expected in errors[index]
    assert "orphan0.txt:1: its image is missing" in errors[8]
    assert errors[10:] == ["and 3 more."]


def test_coco_errors_give_the_line_and_id_of_the_entry(tmp_path):
    coco = build_coco({"a.png": [PORE] * 4, "absent.png": [PORE]})
    coco["annotations"][0]["bbox"] = "wide"
    coco["annotations"][1]["category_id"] = 7
    coco["annotations"][2]["image_id"] = 9
    coco["annotations"][3]["bbox"] = [70, 0, 30, 5]
    write_files(tmp_path, {"a.png": RANDOM_IMAGE, "x.json": coco})
    json_lines = (tmp_path / "x.json").read_text().splitlines()
    id_by_message = {
        "'absent.png' is missing": 1,
        "bbox": 0,
        "class 7": 1,
        "image 9": 2,
        "outside": 3,
    }
    errors = get_error_message(tmp_path).splitlines()
    for error, (message, entry_id) in zip(errors, id_by_message.items(), strict=True):
        assert message in error
        assert f": id {entry_id} of " in error
        line_number = int(error.split(":")[1])  # Of the entry's opening brace; its id follows.
        assert json_lines[line_number].strip() == f'"id": {entry_id},'


# Both expand exponentially ("billion laughs").
NESTED_XML_ENTITIES = "".join(
    f'<!ENTITY e{level + 1} "{f"&e{level};" * 9}">' for level in range(12)
)
NESTED_YAML_ALIASES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{level + 1}: &a{level + 1} {{<<: [{f'*a{level},' * 9}]}}\n" for level in range(12)
)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.xml": build_voc([PORE, OUT_OF_BOUNDS_PORE])},
            "a.xml:4: the pore from (20, 10) to (160, 30)",
        ),
        ({"a.xml": build_voc([PORE]), "classes.txt": "crack"}, "a.xml:3: unknown class 'pore'"),
        ({"a.xml": build_voc([PORE], (40, 80))}, "a.xml:2: labeled at 40 x 80"),
        ({"a.xml": build_voc([PORE])[:-5]}, "a.xml:4: not valid XML"),
        ({"b.xml": build_voc([PORE])}, "b.xml:1: the image b is missing"),
        (
            {"a.xml": f'<!DOCTYPE a [<!ENTITY e0 "x">{NESTED_XML_ENTITIES}]><a>&e12;</a>'},
            "XML entity",
        ),
        ({"a.xml": "<a>" * 100_000}, "limit of 16 levels"),
        ({"a.xml": "<a>" + "<b/>" * 200_000}, "200,000 elements"),
        ({"a.json": build_labelme([OUT_OF_BOUNDS_PORE])}, "a.json:3: the pore from"),
        ({"a.json": build_labelme([("pore", [[1, 2]])], "point")}, "a.json:3: a point has no size"),
        ({"b.json": build_labelme([PORE])}, "b.json:1: the image name.png is missing"),
        ({"a.json": "[" * 100_000}, "not a LabelMe file"),
        ({"a.json": build_labelme([("po\x1bre", PORE_CORNERS)])}, "control character"),
        ({"x.json": '{"images": [], "annotations":' + "[" * 100_000}, "not valid COCO"),
        ({"train.json": build_coco({"a.png": [PORE]}), "val.json": ""}, "val.json: not valid COCO"),
        ({"a.txt": PORE_YOLO_ROW}, "no class names"),
        (
            {"a.txt": PORE_YOLO_ROW, "a.jpg": RANDOM_IMAGE, "data.yaml": YAML_NAMES},
            "cannot be paired",
        ),
        ({"a.txt": "", "a.png": "text", "data.yaml": YAML_NAMES}, "a.png: not a readable image"),
        ({"data.yaml": YAML_NAMES + "train: a\ntrain: b"}, "data.yaml:3: 'train' is given twice"),
        ({"data.yaml": 'path: "C:\\Uffffffff"'}, "a Windows path needs single quotes"),
        ({"data.yaml": 'names: ["\\ud800"]', "a.txt": ""}, "control character"),
        ({"data.yaml": NESTED_YAML_ALIASES}, "16 aliases"),
        ({"data.yaml": "names: " + "[" * 500}, "16 levels"),
        ({"data.yaml": "train: .\nnc: 3\n" + YAML_NAMES}, "data.yaml:2: `nc` is 3"),
        (
            {"data.yaml": YAML_NAMES + "train: train/images"},
            "data.yaml:2: 'train/images' is missing; tried ",
        ),
        ({"data.yaml": YAML_NAMES + "train: x.txt", "x.txt": "a.png\nb.png"}, "x.txt:2: the image"),
        ({"data.yaml": YAML_NAMES + "train: .\nval: .", "a.txt": PORE_YOLO_ROW}, "a.png: in both"),
        ({}, "no labeled images"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_message_names_the_cause(tmp_path, files, message):
    write_files(tmp_path, {"a.png": RANDOM_IMAGE} | files)
    assert message in get_error_message(tmp_path)


BOX_AND_POLYGON = [PORE, ("crack", [[1, 2], [30, 4.5], [20, 20]])]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "train: .\nnc: 2\n" + YAML_NAMES),
        ("a.txt", build_yolo(BOX_AND_POLYGON)),
        ("a.xml", build_voc(BOX_AND_POLYGON)),
        ("a.json", json.dumps(build_labelme(BOX_AND_POLYGON))),
        ("all.json", json.dumps(build_coco({"a.png": BOX_AND_POLYGON}))),
    ],
    ids=["data.yaml", "yolo", "voc", "labelme", "coco"],
)
def test_corrupt_labels_give_an_error_or_boxes_within_the_image(tmp_path, name, text):
    write_files(tmp_path, {"a.png": RANDOM_IMAGE})
    if name in ("data.yaml", "a.txt"):
        write_files(tmp_path, {"data.yaml": YAML_NAMES, "a.txt": build_yolo(BOX_AND_POLYGON)})
    boxes_px = []
    for content in generate_corruptions(text):
        with suppress(WeldsightError):
            for sample in read_detection_dataset(write_files(tmp_path, {name: content})).train:
                boxes_px += [annotation.box_px for annotation in sample.annotations]
    corners_px = np.reshape(boxes_px, (-1, 2, 2))
    assert corners_px.min() >= 0
    assert (corners_px <= (WIDTH, HEIGHT)).all()
    assert (corners_px[:, 0] < corners_px[:, 1]).all()


def test_training_image_in_the_validation_split_is_reported(tmp_path):
    write_files(tmp_path, LAYOUTS["roboflow"])
    shutil.copy(tmp_path / "train/images/a.png", tmp_path / "valid/images/b.png")
    assert "with a copy in the training split: 1" in str(read_detection_dataset(tmp_path).notes)
    shutil.copy(tmp_path / "train/images/a.png", tmp_path / "valid/images/a.png")
    assert "valid/images/a.png: in both" in get_error_message(tmp_path)


def test_class_names_ignore_case_whitespace_and_character_width(tmp_path):
    defects = [(label, PORE_CORNERS) for label in ("Pore", " pore\xa0", "no", "\uff30ORE")]
    write_files(tmp_path, {"a.png": RANDOM_IMAGE, "a.xml": build_voc(defects)})
    dataset = read_detection_dataset(tmp_path)
    assert dataset.classes == ("no", "Pore")
    labels = [annotation.label for annotation in dataset.train[0].annotations]
    assert labels == ["Pore", "Pore", "no", "Pore"]


@pytest.mark.parametrize(
    ("shape_type", "points", "expected_box_px"),
    [
        ("rectangle", [[60, 10], [20, 30]], [20, 10, 60, 30]),
        ("circle", [[2, 20], [8, 28]], [0, 10, 12, 30]),
        ("line", [[0, 20], [50, 20]], [0, 19, 51, 21]),
        ("linestrip", [[10, 20], [30, 5], [50, 20]], [9, 4, 51, 21]),
    ],
)
def test_labelme_shape_on_an_embedded_image_gives_its_box(
    tmp_path, shape_type, points, expected_box_px
):
    png = encode_image(np.full((HEIGHT, WIDTH), 7, np.uint8), ".png")
    image_data = base64.b64encode(png).decode()
    labelme = build_labelme([("crack", points)], shape_type, imageData=image_data)
    (sample,) = read_detection_dataset(write_files(tmp_path, {"a.json": labelme})).train
    assert get_boxes(sample) == [("crack", expected_box_px)]
    assert np.array_equal(sample.read().pixels, np.full((HEIGHT, WIDTH, 3), 7))


def test_coco_crowd_region_is_kept_as_its_box(tmp_path):
    coco = build_coco({"a.png": [PORE]})
    coco["annotations"][0] |= {"iscrowd": 1, "segmentation": {"counts": "0", "size": [40, 80]}}
    dataset = read_detection_dataset(write_files(tmp_path, {"a.png": RANDOM_IMAGE, "x.json": coco}))
    assert get_boxes(dataset.train[0]) == [PORE_BOX]
    assert dataset.notes[0].startswith("Crowd regions")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_sample_size_follows_exif_orientation(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    write_files(tmp_path, {"a.txt": PORE_YOLO_ROW, "data.yaml": YAML_NAMES})
    Image.new("RGB", (HEIGHT, WIDTH)).save(tmp_path / f"a{suffix}", exif=exif)
    (sample,) = read_detection_dataset(tmp_path).train
    assert sample.size_px == sample.read().pixels.shape[1::-1] == (WIDTH, HEIGHT)


def test_truncated_image_is_rejected_when_the_dataset_is_opened(tmp_path):
    path = write_yolo_dataset(tmp_path, PORE_YOLO_ROW) / "images/a.png"
    path.write_bytes(path.read_bytes()[:2000])
    assert "a.png: not a readable image" in get_error_message(tmp_path)


@pytest.mark.parametrize(("dtype", "max_value"), [("u2", 4095), ("u2", 65535), ("f4", 1)])
def test_high_bit_depth_image_is_scaled_to_8_bits(tmp_path, dtype, max_value):
    expected = np.tile(np.arange(WIDTH) * 3, (HEIGHT, 1))
    image = (expected / 255 * max_value).astype(dtype)
    write_files(tmp_path, {"a.tif": image, "a.txt": PORE_YOLO_ROW, "data.yaml": YAML_NAMES})
    actual = read_detection_dataset(tmp_path).train[0].read().pixels
    assert actual.dtype == np.uint8
    assert np.array_equal(actual, np.dstack([expected] * 3))


def test_occlusion_mask_is_loaded(tmp_path):
    mask = np.tri(HEIGHT, WIDTH, 50, np.uint8)
    write_yolo_dataset(
        tmp_path, PORE_YOLO_ROW, {"hidden/a.png": mask, "images/b.png": RANDOM_IMAGE}
    )
    masked, unmasked = read_detection_dataset(tmp_path).train
    assert masked.has_occlusion_mask
    assert np.array_equal(masked.read().hidden, mask > 0)
    assert not unmasked.has_occlusion_mask
    assert not unmasked.read().hidden.any()


def test_occlusion_mask_of_another_size_is_rejected(tmp_path):
    transposed_mask = np.ones((WIDTH, HEIGHT), np.uint8)
    write_yolo_dataset(tmp_path, PORE_YOLO_ROW, {"hidden/a.png": transposed_mask})
    assert "hidden/a.png: 40 x 80 px" in get_error_message(tmp_path)


@requires_real_data
@pytest.mark.parametrize(
    ("name", "first_class", "split_sizes"),
    [
        ("weld-defects/val", "crack", (113, 0)),
        ("lohi-weld", "pore", (70, 30)),
        ("neu-det", "crazing", (1260, 270)),
    ],
)
def test_real_dataset_has_the_expected_classes_and_split_sizes(name, first_class, split_sizes):
    dataset = read_detection_dataset(SHARED / "data" / name)
    assert dataset.classes[0] == first_class
    assert (len(dataset.train), len(dataset.validation)) == split_sizes
