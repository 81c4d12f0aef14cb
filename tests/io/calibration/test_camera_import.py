import json
import re
from contextlib import suppress

import cv2
import numpy as np
import pytest
from boards import CAMERA
from corruption import generate_corruptions
from scipy.io import savemat
from support import SHARED, requires_real_data

from weldsight import WeldsightError
from weldsight.io.calibration.camera_import import CameraImportOptions, extract_camera
from weldsight.io.calibration.entries import CalibrationFile

ROS_YAML = """image_width: 640
image_height: 480
camera_name: narrow_stereo
camera_matrix:
  rows: 3
  cols: 3
  data: [800, 0, 326, 0, 802, 235, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.15, 0.1, 5e-04, -0.0008, 0]
projection_matrix:
  rows: 3
  cols: 4
  data: [780, 0, 326, 0, 0, 790, 235, 0, 0, 0, 1, 0]
"""
ROS_MESSAGE = """header:
  frame_id: opencv_camera
height: 480
width: 640
distortion_model: "plumb_bob"
D: [-0.15, 0.1, 0.0005, -0.0008, 0.0]
K: [800.0, 0.0, 326.0, 0.0, 802.0, 235.0, 0.0, 0.0, 1.0]
---
"""
OPENCV_YAML = "%YAML:1.0\n---\n" + ROS_YAML.replace(":\n", ": !!opencv-matrix\n  dt: d\n")
NESTED_MERGES_YAML = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(12)
)
SCRIPT_OUTPUT = {"mtx": CAMERA.matrix, "dist": [CAMERA.distortion], "image_size": CAMERA.size_px}
CAMERA_WITHOUT_RMS = CAMERA.model_copy(update={"rms_px": None})
MATRIX, DISTORTION = CAMERA.intrinsics
SIZE_PX = CAMERA.size_px
MATLAB_MATRIX = (MATRIX + np.array([(0, 0, 1), (0, 0, 1), (0, 0, 0)])).T


def read_camera_file(path, size_px=None, keys=(), **options):
    return extract_camera(
        CalibrationFile.read(path, keys), CameraImportOptions(size_px, **options)
    )[0]


def write_json(tmp_path, **entries):
    path = tmp_path / "camera.json"
    path.write_text(json.dumps(entries, default=np.ndarray.tolist))
    return path


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize("encoding_flag", [0, cv2.FILE_STORAGE_BASE64])
def test_opencv_file_storage_is_read(tmp_path, suffix, encoding_flag):
    path = tmp_path / f"camera{suffix}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE | encoding_flag)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", CAMERA.intrinsics[0])
    storage.write("distortion_coefficients", CAMERA.intrinsics[1])
    storage.write("avg_reprojection_error", 0.03)
    storage.write("image_points", np.zeros((20, 54, 2)))
    storage.release()
    assert read_camera_file(path) == CAMERA


@pytest.mark.parametrize(
    "text",
    [
        ROS_YAML,
        "\ufeff" + ROS_YAML.replace("\n", "\r\n"),
        "%YAML:1.0\n" + ROS_YAML,
        OPENCV_YAML,
        OPENCV_YAML.replace("\n", "\r"),
        ROS_YAML.replace(": ", ":\N{NO-BREAK SPACE}").replace("  cols", "\tcols"),
        ROS_MESSAGE * 2,
        json.dumps(SCRIPT_OUTPUT, indent="\t"),
    ],
    ids=[
        "ros",
        "bom and crlf",
        "old header",
        "old opencv",
        "cr newlines",
        "no-break spaces",
        "message",
        "script",
    ],
)
def test_yaml_variants_are_read(tmp_path, text):
    (tmp_path / "camera.yaml").write_bytes(text.encode())
    assert read_camera_file(tmp_path / "camera.yaml") == CAMERA_WITHOUT_RMS


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("plumb_bob", "equidistant", "fisheye"),
        ("image_width: 640", "", "Add --size"),
        ("image_width: 640", "image_width: .inf", "`image_width` holds"),
        ("image_width: 640", "image_width: 1440", "principal point.* 23% of the width"),
        ("800, 0, 326, 0, 802,", "8, 0, 326, 0, 8,", "not in millimeters"),
        ("800, 0, 326", "2400, 0, 326", "differ by more than"),
        ("800, 0, 326", "800, 3, 326", "fx 0 cx"),
        ("5e-04, -0.0008, 0]", "0.3, 0.2, 0.1]", "tangential"),
        ("5e-04, -0.0008, 0]", "5e-04]", "has 3 values"),
        (ROS_YAML, ROS_YAML + "binning_x: -2", "binning"),
        (ROS_YAML, ROS_YAML + "roi: {x_offset: 600, width: 100}", "do not fit a sensor"),
        (ROS_YAML, ROS_YAML + "cycle: &a [*a]\nfisheye_model: 1", "fisheye"),
        (ROS_YAML, "<!DOCTYPE a><a/>", "DOCTYPE"),
        (ROS_YAML, "<a>" * 2000 + "</a>" * 2000, "16 levels"),
        ("[800,", "[.nan,", "matrix"),
        ("[800,", "[" * 2000, "16 levels"),
        ("[-0.15, 0.1, 5e-04, -0.0008, 0]", "[]", "needs a distortion vector"),
        (ROS_YAML, "%YAML:1.0\nK: !!opencv-matrix\n  data: [", "line 3: Missing ,"),
        (ROS_YAML, OPENCV_YAML.replace("[800,", "[n/a,"), "`camera_matrix` holds 'n/a'"),
        (ROS_YAML, OPENCV_YAML.replace("data: [800,", "data: [ !!binary |: [800,"), "base64"),
        (ROS_YAML, OPENCV_YAML + "".join(f"k{n}: 1\n" for n in range(1000)), "1,000 keys"),
        (ROS_YAML, NESTED_MERGES_YAML + ROS_YAML, "16 aliases"),
        (ROS_YAML, ROS_YAML + "image_width: 320", "'image_width' is given twice"),
        ("camera_name: ", "camera_name: 'it", "not valid YAML"),
        (ROS_YAML, "", "not a camera calibration"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_file_is_rejected(tmp_path, original, replacement, message):
    (tmp_path / "camera.yaml").write_text(ROS_YAML.replace(original, replacement))
    with pytest.raises(WeldsightError, match=rf"camera\.yaml:.*{message}"):
        read_camera_file(tmp_path / "camera.yaml")


@pytest.mark.parametrize("text", [ROS_YAML, OPENCV_YAML], ids=["ros", "opencv"])
def test_corrupted_file_raises_or_returns_only_its_own_numbers(tmp_path, text):
    results = []
    for content in generate_corruptions(text):
        (tmp_path / "camera.yaml").write_bytes(content.encode())
        with suppress(WeldsightError):
            results.append((content, read_camera_file(tmp_path / "camera.yaml")))
    assert results
    for content, camera in results:
        numbers = re.findall(r"-?\d*\.?\d+(?:e-?\d+)?", content)
        assert {*np.ravel(camera.matrix), *camera.distortion} <= set(map(float, numbers))


def test_size_option_must_match_file(tmp_path):
    (tmp_path / "camera.yaml").write_text(ROS_YAML)
    with pytest.raises(WeldsightError, match="made for 640 x 480"):
        read_camera_file(tmp_path / "camera.yaml", (1280, 960))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yml", OPENCV_YAML.replace("camera_matrix", "A").replace("distortion_coeff", "b")),
        ("a.json", json.dumps({"cam": [{"x": MATRIX.tolist(), "y": DISTORTION.tolist()}]})),
        ("a.json", json.dumps({"x": MATRIX.T.ravel().tolist(), "y": DISTORTION.tolist()})),
        ("a.toml", f"[lens]\nx = {MATRIX.tolist()}\ny = {DISTORTION.tolist()}"),
        ("a.txt", "800 0 326\n0 802 235\n0 0 1\n-0.15 0.1 5e-4 -0.0008 0"),
        ("a.csv", "800,0,326\n0,802,235\n0,0,1\n\n-0.15,0.1,5e-4,-0.0008,0"),
        ("a.csv", "800;0;326\n0;802;235\n0;0;1\n-0,15;0,1;0,0005;-0,0008;0"),
        ("a.txt", f"Camera matrix (3x3):\n{MATRIX}\nLens:\n[[-0.15 0.1 5e-4\n -0.0008 0]]"),
        ("a.py", f"x = np.{MATRIX!r}\ny = np.{DISTORTION!r}"),
        (
            "a.yaml",
            "Camera.fx: 800\nCamera.fy: 802\nCamera.cx: 326\nCamera.cy: 235\n"
            "Camera.k1: -0.15\nCamera.k2: 0.1\nCamera.p1: 5e-4\nCamera.p2: -0.0008",
        ),
        (
            "a.xml",
            "<lens><t>9-Jan-2027 12:00</t><x><r>800 0 326</r><r>0 802 235</r><r>0 0 1</r></x>"
            "<y>-0.15 0.1 5e-4 -0.0008 0</y></lens>",
        ),
    ],
    ids=lambda text: text[:8],
)
def test_entries_are_found_by_content_under_any_key(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_camera_file(tmp_path / name, SIZE_PX) == CAMERA_WITHOUT_RMS


@pytest.mark.parametrize("row", ["(0.15),0.1,0,0", "0.15-,0.1,0,0"])
def test_spreadsheet_negative_is_not_read_as_positive(tmp_path, row):
    (tmp_path / "camera.csv").write_text(f"800,0,326\n0,802,235\n0,0,1\n{row}")
    with pytest.raises(WeldsightError, match=r"line 4.*minus sign"):
        read_camera_file(tmp_path / "camera.csv", SIZE_PX)


def test_npz_ignores_per_view_arrays_and_pickled_objects(tmp_path):
    extra_arrays = {"rvecs": np.ones((4, 3, 1)), "roi": [3, 2, 630, 470], "view_errors": [0.03] * 5}
    extra_arrays |= {"corners": np.zeros((99, 2)), "settings": np.array([{"a": 1}], object)}
    np.savez(tmp_path / "camera.npz", MATRIX, DISTORTION[None], **extra_arrays)
    assert read_camera_file(tmp_path / "camera.npz", SIZE_PX) == CAMERA_WITHOUT_RMS


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".mat", ".pkl", ".toml", ".xml", ".txt"])
@pytest.mark.parametrize("content", [b"", b"PK\3\4 = <" * 40, b"\x93NUMPY\1\0\2\0{("])
def test_corrupt_file_is_rejected_with_its_name(tmp_path, suffix, content):
    (path := tmp_path / f"camera{suffix}").write_bytes(content)
    with pytest.raises(WeldsightError, match=path.name):
        read_camera_file(path, SIZE_PX)


def test_matlab_struct_is_converted_to_opencv_conventions(tmp_path):
    fields = {"IntrinsicMatrix": MATLAB_MATRIX, "ImageSize": [480, 640]}
    fields |= {"RadialDistortion": [-0.15, 0.1, 0], "TangentialDistortion": [0.0005, -0.0008]}
    savemat(tmp_path / "camera.mat", {"params": fields})
    assert read_camera_file(tmp_path / "camera.mat") == CAMERA_WITHOUT_RMS


def test_radial_first_distortion_is_reordered(tmp_path):
    path = write_json(tmp_path, K=MATLAB_MATRIX.T, D=[-0.15, 0.1, -0.04, 0.0005, -0.0008])
    camera = read_camera_file(path, SIZE_PX)
    assert (camera.matrix, camera.distortion[2:]) == (CAMERA.matrix, (0.0005, -0.0008, -0.04))
    assert read_camera_file(path, SIZE_PX, convention="opencv").distortion[2] == -0.04


def test_ambiguous_matlab_distortion_requires_convention(tmp_path):
    path = write_json(tmp_path, IntrinsicMatrix=MATLAB_MATRIX, D=[-0.15, 0.1, 0.003, 0.001, 0.002])
    with pytest.raises(WeldsightError, match="--convention"):
        read_camera_file(path, SIZE_PX)
    assert read_camera_file(path, SIZE_PX, convention="matlab").distortion[4] == 0.003


def test_two_cameras_require_key(tmp_path):
    left = {"K": MATRIX + np.diag([9, 9, 0]), "D": DISTORTION / 2}
    path = write_json(tmp_path, left=left, right={"K": MATRIX, "D": DISTORTION})
    with pytest.raises(WeldsightError, match=r"`left\.K`, `right\.K`.*--key"):
        read_camera_file(path, SIZE_PX)
    assert read_camera_file(path, SIZE_PX, keys=["right"]) == CAMERA_WITHOUT_RMS


def test_second_matrix_is_not_paired_with_first_distortion(tmp_path):
    path = write_json(
        tmp_path, M1=MATRIX * (1.1, 1, 1), D1=DISTORTION / 2, M2=MATRIX, D2=DISTORTION
    )
    with pytest.raises(WeldsightError, match="more than one distortion vector"):
        read_camera_file(path, SIZE_PX, keys=["M2"])
    assert read_camera_file(path, SIZE_PX, keys=["M2", "D2"]) == CAMERA_WITHOUT_RMS


def test_off_center_window_requires_option(tmp_path):
    path = write_json(tmp_path, K=MATRIX, D=DISTORTION)
    with pytest.raises(WeldsightError, match=r"about 653 x 471 px.*--off-center"):
        read_camera_file(path, (640, 200))
    assert read_camera_file(path, (640, 200), is_off_center=True).matrix == CAMERA.matrix


def test_ros_binning_and_roi_map_onto_delivered_frames(tmp_path):
    binning_and_roi = (
        "binning_x: 4\nbinning_y: 2\nroi: {x_offset: 40, y_offset: 300, width: 400, height: 100}"
    )
    (tmp_path / "camera.yaml").write_text(ROS_MESSAGE.replace("---", binning_and_roi))
    camera = read_camera_file(tmp_path / "camera.yaml")
    assert camera.size_px == (100, 50)
    # The binned pixel (10, 20) combines the sensor's columns 80 to 83 and rows 340 and 341.
    ray = CAMERA.unproject_points(np.array([(81.5, 340.5)]))
    assert camera.project_points(ray)[0] == pytest.approx((10, 20), abs=0.01)


def test_ros_zero_binning_and_roi_mean_full_frame(tmp_path):
    binning_and_roi = (
        "binning_x: 0\nbinning_y: 0\nroi: {x_offset: 0, y_offset: 0, width: 0, height: 0}"
    )
    (tmp_path / "camera.yaml").write_text(ROS_MESSAGE.replace("---", binning_and_roi))
    assert read_camera_file(tmp_path / "camera.yaml") == CAMERA_WITHOUT_RMS


@requires_real_data
def test_published_calibration_is_read():
    camera = read_camera_file(SHARED / "data/robot-rig/published/camera_params.yml", (1700, 1200))
    assert (camera.matrix[0][0], camera.distortion[0]) == pytest.approx((1432.24, -0.109), abs=0.01)
